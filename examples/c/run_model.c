/* Runs a model whose input is 'images' on a grey picture: run_model tiny_detector.onnx 64 96 */
#include <inttypes.h>
#include <pliant/pliant.h>
#include <stdio.h>
#include <stdlib.h>

static void check(pliant_status status) {
  if (status == PLIANT_OK) return;
  fprintf(stderr, "error: %s\n", pliant_last_error());
  exit((int)status);
}

int main(int argc, char** argv) {
  if (argc != 4) {
    fputs("usage: run_model MODEL HEIGHT WIDTH\n", stderr);
    return 2;
  }
  const int64_t shape[] = {1, 3, atoll(argv[2]), atoll(argv[3])};
  pliant_tensor picture = {"images", PLIANT_FLOAT32, 4, shape, NULL};

  pliant_model* model = NULL;
  check(pliant_model_load(argv[1], &model));
  check(pliant_model_check(model, NULL, &picture, 1, NULL));

  const size_t count = (size_t)(shape[1] * shape[2] * shape[3]);
  float* pixels = calloc(count, sizeof(float));
  if (pixels == NULL) return 3;
  for (size_t i = 0; i < count; ++i) pixels[i] = 0.5F;
  picture.data = pixels;

  pliant_engine* engine = NULL;
  pliant_tensors* outputs = NULL;
  const pliant_engine_options options = {.device = "auto", .precision = "auto"};
  check(pliant_engine_create_with(model, &options, &engine));
  check(pliant_engine_run(engine, &picture, 1, &outputs));
  for (size_t i = 0; i < pliant_tensors_count(outputs); ++i) {
    const pliant_tensor* output = pliant_tensors_at(outputs, i);
    printf("%s", output->name);
    for (size_t axis = 0; axis < output->rank; ++axis) printf("%c%" PRId64, axis ? 'x' : ' ', output->shape[axis]);
    printf(" starts with %g\n", *(const float*)output->data);
  }

  pliant_tensors_free(outputs);
  pliant_engine_free(engine);
  pliant_model_free(model);
  free(pixels);
  return 0;
}
