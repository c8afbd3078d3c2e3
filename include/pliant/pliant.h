/* pliant's C interface. No exception crosses it: a function that can fail returns a status, and leaves a message for
 * pliant_last_error. Models and engines may be used from several threads at once, and freed in any order. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum pliant_status {
  PLIANT_OK = 0,
  PLIANT_REFUSED = 1,   /* The model does not accept these shapes. */
  PLIANT_BAD_INPUT = 2, /* A wrong call, or a file that cannot be used. */
  PLIANT_FAILED = 3     /* The device or pliant itself failed, or memory ran out. */
} pliant_status;

/* The values of pliant_tensor.type, which are ONNX's numbers. */
enum {
  PLIANT_FLOAT32 = 1,
  PLIANT_UINT8 = 2,
  PLIANT_INT8 = 3,
  PLIANT_UINT16 = 4,
  PLIANT_INT16 = 5,
  PLIANT_INT32 = 6,
  PLIANT_INT64 = 7,
  PLIANT_BOOL = 9,
  PLIANT_FLOAT16 = 10,
  PLIANT_FLOAT64 = 11,
  PLIANT_UINT32 = 12,
  PLIANT_UINT64 = 13,
  PLIANT_BFLOAT16 = 16
};

/* A dense row-major array in host memory. It owns nothing. */
typedef struct pliant_tensor {
  const char* name;
  int32_t type;
  size_t rank;
  const int64_t* shape;
  const void* data;
} pliant_tensor;

/* Start from {0}: null or 0 gives each option its default. */
typedef struct pliant_engine_options {
  const char* graph;
  /* "auto", "cpu", "cuda", "cuda:N" or "reference". */
  const char* device;
  /* "auto", "fp32", "fp16" or "bf16". "auto" is fp16 on CUDA and fp32 elsewhere. */
  const char* precision;
  /* By default the CPU back end takes as many as the process may use. */
  int threads;
  /* In fp16 and bf16, the nodes whose names match one of these patterns (* and ? are wildcards) stay in fp32. */
  const char* const* keep_fp32;
  size_t keep_fp32_count;
  /* In fp16 and bf16, a result that overflows to NaN or infinity fails the run, unless this is set. */
  int allow_non_finite;
} pliant_engine_options;

typedef struct pliant_model pliant_model;
typedef struct pliant_engine pliant_engine;
/* A list of tensors, in the graph's order, that owns their names, shapes and data. */
typedef struct pliant_tensors pliant_tensors;

/* The message of this thread's latest failure, valid until its next. Never null. */
const char* pliant_last_error(void);

/* Wherever a function makes an object, it leaves null there on failure. `graph` may be null if the model has one. */

/* Opens an ONNX file, an engine, a checkpoint or its folder, or a Hugging Face id. */
pliant_status pliant_model_load(const char* source, pliant_model** model);
/* Writes an engine file. */
pliant_status pliant_model_save(const pliant_model* model, const char* path);
/* The inputs as they are declared, with -1 for a free axis, and no data. */
pliant_status pliant_model_inputs(const pliant_model* model, const char* graph, pliant_tensors** inputs);
/* PLIANT_OK if the model accepts these shapes, else PLIANT_REFUSED with the reason and the nearest that work. Types and
 * data are read only for an input whose values set a shape. `outputs`, unless null, gets the outputs with no data, and
 * with -1 for a size that only a run can tell. */
pliant_status pliant_model_check(const pliant_model* model, const char* graph, const pliant_tensor* inputs,
                                 size_t count, pliant_tensors** outputs);
void pliant_model_free(pliant_model* model);

pliant_status pliant_engine_create_with(const pliant_model* model, const pliant_engine_options* options,
                                        pliant_engine** engine);
/* The same, for the first four options. */
pliant_status pliant_engine_create(const pliant_model* model, const char* graph, const char* device,
                                   const char* precision, int threads, pliant_engine** engine);
/* Runs at any shapes that the model accepts, and waits for the result. */
pliant_status pliant_engine_run(const pliant_engine* engine, const pliant_tensor* inputs, size_t count,
                                pliant_tensors** outputs);
void pliant_engine_free(pliant_engine* engine);

size_t pliant_tensors_count(const pliant_tensors* tensors);
/* Null if `index` is past the end. Valid until the list is freed. */
const pliant_tensor* pliant_tensors_at(const pliant_tensors* tensors, size_t index);
void pliant_tensors_free(pliant_tensors* tensors);

#ifdef __cplusplus
}
#endif
