#include "interop/export/export.h"

#include <algorithm>

#include "base/fail.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/json.h"
#include "cli/options.h"
#include "formats/onnx/writer.h"
#include "graph/model_data.h"

namespace pliant::cli {
namespace {

std::map<std::string, int64_t> given_sizes(const CommandLine& line) {
  std::map<std::string, int64_t> sizes;
  for (const std::string& word : line.all("--size")) {
    const size_t mark = word.rfind('=');
    const int64_t size = whole_number(word.substr(mark + 1)).value_or(0);
    if (mark == std::string::npos || size < 1 || size > kLargestAxis)
      fail("--size {}: expected an axis and its size, as in width=640", word);
    if (!sizes.emplace(word.substr(0, mark), size).second) fail("--size is given twice for {}", word.substr(0, mark));
  }
  return sizes;
}

/// A Model does not hold these, so they are read from its file.
OnnxMetadata metadata_of(const std::string& source) {
  return extension_of(source) == "onnx" && !is_folder(source) ? read_onnx_metadata(MappedFile::open(source)->bytes())
                                                              : OnnxMetadata{};
}

ExitStatus export_model(const CommandLine& line) {
  const std::string path = line.text("--output");
  const auto target =
      line.has("--target") ? std::optional(interop::release_named(line.text("--target"))) : std::nullopt;
  const Model model = Model::load(line.text("MODEL"));
  const Graph& original = model.data()->graph(line.text("--graph"));
  model.data()->verify_weights(original);
  const std::vector<std::string> inputs = input_names(original);
  const interop::Pins pins{given_shapes(line, inputs), given_sizes(line), given_values(line, inputs)};
  const interop::Exported exported = interop::export_graph(Contract(model, line.text("--graph")), pins, target);
  const std::string data_path = write_onnx(
      path, exported.graph, {exported.annotations, metadata_of(line.text("MODEL")), line.has("--external-data")});

  if (line.has("--json")) {
    print_json({{"file", path},
                {"data_file", data_path.empty() ? Json() : Json(data_path)},
                {"nodes_before", original.nodes.size()},
                {"nodes", exported.graph.nodes.size()},
                {"notes", exported.notes}});
    return kDone;
  }
  // The model itself may be going to standard output.
  fmt::print(stderr, "wrote {}{}: {} nodes, from {}\n", path, data_path.empty() ? "" : " and " + data_path,
             exported.graph.nodes.size(), original.nodes.size());
  for (const std::string& note : exported.notes) fmt::print(stderr, "note: {}\n", note);
  return kDone;
}

Command describe() {
  Option shape = shape_option();
  shape.help = "Pin an input's shape; repeatable";
  Option value = value_option();
  value.help = "Turn a small input that sets a shape into a constant; repeatable";
  return {
      .name = "export",
      .summary = "Write an equivalent ONNX file with its shape arithmetic folded, for another runtime",
      .options = {model_option(),
                  output_option("The ONNX file to write", true),
                  shape,
                  {.names = "--size",
                   .value = "AXIS=N",
                   .help = "Pin one axis, named as by 'pliant inspect'; repeatable",
                   .repeatable = true},
                  value,
                  {"--target", "RELEASE",
                   "tensorrt-8.4 also spells out LayerNormalization; any says what it still refuses"},
                  {.names = "--external-data", .help = "Put the weights in PATH.data, as is done anyway past 2 GiB"},
                  graph_option(),
                  json_option()},
      .examples = {"pliant export sam_encoder.onnx --target tensorrt-8.4 -o folded.onnx",
                   "pliant export yolov3.onnx --size height=608 --size width=608 -o fixed.onnx"},
      .run = export_model};
}

const Registration kRegistration{describe};

}  // namespace
}  // namespace pliant::cli
