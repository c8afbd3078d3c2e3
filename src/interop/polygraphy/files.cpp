#include "interop/polygraphy/files.h"

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/file.h"
#include "formats/identify.h"
#include "formats/npy.h"
#include "interop/polygraphy/base64.h"

namespace pliant::polygraphy {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

constexpr std::string_view kRunner = "pliant";

std::vector<std::string> files_at(const std::string& path) {
  if (!is_folder(path)) return {path};
  std::vector<std::string> files;
  std::error_code error;
  for (fs::directory_iterator entry(path, error), end; !error && entry != end; entry.increment(error)) {
    if (entry->path().extension() == ".json") files.push_back(entry->path());
  }
  if (error) fail("cannot list the folder {}: {}", path, error.message());
  std::ranges::sort(files);
  return files;
}

json parse(const std::string& path) {
  const std::string text = read_text(path);
  try {
    return json::parse(text);
  } catch (const json::exception& error) {
    const FileKind kind = identify(text);
    if (kind != FileKind::kJson && kind != FileKind::kUnknown) fail_wrong_kind(path, text, "Polygraphy's JSON");
    const std::string_view reason = error.what();
    fail("{} is damaged, or is not JSON: {:.160}", path, reason.substr(reason.find(' ') + 1));
  }
}

Tensor decode_array(const json& given, const std::string& name, const std::string& path) {
  const json& array = given.contains("values") ? given.at("values") : given;  // an output is wrapped once more
  if (array.contains("tensor")) {
    fail("'{}' in {} is a PyTorch tensor: save it with --data-loader-backend-module numpy", name, path);
  }
  if (!array.contains("array") || !array.at("array").is_string()) {
    fail("'{}' in {} is not an array as Polygraphy saves it, with base64 under \"array\"", name, path);
  }
  const std::optional<std::string> bytes = from_base64(array.at("array").get_ref<const std::string&>());
  if (!bytes) fail("'{}' in {} is damaged: its \"array\" is not base64", name, path);
  return decode_npy(*bytes, fmt::format("'{}' in {}", name, path));
}

Tensors decode_arrays(const json& arrays, const std::string& path) {
  if (!arrays.is_object()) fail("an iteration in {} must hold arrays by name, but is a {}", path, arrays.type_name());
  Tensors tensors;
  for (auto item = arrays.begin(); item != arrays.end(); ++item) {
    tensors[item.key()] = decode_array(item.value(), item.key(), path);
  }
  return tensors;
}

bool holds_results(const json& root) { return root.contains("lst") && root.at("lst").is_array(); }

void add_inputs(const std::string& path, std::vector<Tensors>& iterations) {
  const json root = parse(path);
  if (holds_results(root)) fail("{} holds Polygraphy's outputs, not inputs: give it to --load-outputs", path);
  if (!root.is_array()) return iterations.push_back(decode_arrays(root, path));
  for (const json& iteration : root) iterations.push_back(decode_arrays(iteration, path));
}

void add_outputs(const std::string& path, std::vector<Tensors>& iterations) {
  const json root = parse(path);
  try {
    for (const json& iteration : root.at("lst").at(0).at(1)) {
      iterations.push_back(decode_arrays(iteration.at("outputs"), path));
    }
  } catch (const json::exception&) {
    fail("{} does not hold a runner's results, as Polygraphy's --save-outputs writes them", path);
  }
}

std::vector<Tensors> read_iterations(const std::string& path, void (*add)(const std::string&, std::vector<Tensors>&)) {
  std::vector<Tensors> iterations;
  for (const std::string& file : files_at(path)) add(file, iterations);
  if (iterations.empty()) fail("{} holds no iteration", path);
  return iterations;
}

/// The arrays are written straight into the text, as a tree of JSON would hold each once more.
template <typename NamedTensors>
void append_arrays(const NamedTensors& tensors, bool are_outputs, std::string& text) {
  const char* separator = "";
  text += '{';
  for (const auto& [name, tensor] : tensors) {
    text += std::exchange(separator, ", ") + json(name).dump(-1, ' ', true, json::error_handler_t::replace) + ": ";
    if (are_outputs) text += R"({"polygraphy_class": "LazyArray", "values": )";
    text += R"({"polygraphy_class": "ndarray", "array": ")";
    text += to_base64(encode_npy(tensor));
    text += are_outputs ? "\"}}" : "\"}";
  }
  text += '}';
}

}  // namespace

std::vector<Tensors> read_inputs(const std::string& path) { return read_iterations(path, add_inputs); }

std::vector<Tensors> read_outputs(const std::string& path) { return read_iterations(path, add_outputs); }

void write_inputs(const std::string& path, const std::vector<Tensors>& iterations) {
  std::string text = "[";
  const char* separator = "\n";
  for (const Tensors& inputs : iterations) {
    text += std::exchange(separator, ",\n");
    append_arrays(inputs, false, text);
  }
  text += "\n]\n";
  write_file(path, text);
}

void write_outputs(const std::string& path, const std::vector<Iteration>& iterations) {
  std::string text = fmt::format(R"({{"polygraphy_class": "RunResults", "lst": [["{}", [)", kRunner);
  const char* separator = "\n";
  for (const Iteration& iteration : iterations) {
    text += std::exchange(separator, ",\n");
    text += fmt::format(R"({{"polygraphy_class": "IterationResult", "runner_name": "{}", "runtime": {}, "outputs": )",
                        kRunner, iteration.seconds);
    append_arrays(iteration.outputs, true, text);
    text += '}';
  }
  text += "\n]]]}\n";
  write_file(path, text);
}

}  // namespace pliant::polygraphy
