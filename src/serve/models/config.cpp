#include "serve/models/config.h"

#include <algorithm>
#include <limits>

#include "base/fail.h"
#include "base/text.h"
#include "interop/plain_text.h"
#include "interop/profile/literal.h"
#include "interop/triton_types.h"

namespace pliant::serve {
namespace {

using interop::Literal;
using std::chrono::microseconds;

constexpr int64_t kMostCount = std::numeric_limits<int32_t>::max();
constexpr int64_t kMostInstances = 1024;
constexpr int64_t kMostMicroseconds = int64_t{1} << 50;

std::vector<std::string> words_of(std::string_view text) {
  std::vector<std::string> words;
  for (const std::string_view word : split(text, ' ')) words.emplace_back(word);
  return words;
}

/// A message in protobuf's text format, with the fields that it may have.
class Block {
 public:
  Block(const Literal& literal, std::string_view text, std::string_view fields) : literal_(literal), text_(text) {
    const std::vector<std::string> known = words_of(fields);
    if (literal.kind != Literal::kGroup) fail("line {}: expected {{ ... }}, not '{}'", literal.line, literal.text);
    for (const Literal& field : literal.items) {
      if (field.key.empty())
        fail("line {}: expected a field, as in 'name: value', at '{}'", field.line, start_of(field));
      if (std::ranges::count(known, field.key) == 0) {
        fail("line {}: Triton has no field '{}' here{}", field.line, field.key, suggestion(field.key, known));
      }
    }
  }

  const Literal* find(std::string_view key) const { return literal_.item(key); }

  std::string word(std::string_view key) const { return find(key) != nullptr ? find(key)->text : ""; }

  /// The first choice is the default.
  std::string choice(std::string_view key, std::string_view choices) const {
    const std::vector<std::string> known = words_of(choices);
    if (find(key) == nullptr) return known[0];
    if (std::ranges::count(known, word(key)) > 0) return word(key);
    fail("line {}: {} cannot be '{}'; pliant takes {}", find(key)->line, key, word(key), join(known, ", "));
  }

  bool flag(std::string_view key) const {
    return std::string_view("tT1").find(choice(key, "false true False True f t 0 1")[0]) != std::string_view::npos;
  }

  std::vector<int64_t> numbers(std::string_view key, int64_t least, int64_t most) const {
    std::vector<int64_t> values;
    for (const Literal* each : repeated(key)) {
      const int64_t value = values.emplace_back(each->number());
      if (value < least || value > most) {
        fail("line {}: {} must be from {} to {}, not {}", each->line, key, least, most, value);
      }
    }
    return values;
  }

  int64_t count(std::string_view key, int64_t most = kMostCount) const {
    const std::vector<int64_t> values = numbers(key, 0, most);
    return values.empty() ? 0 : values.back();
  }

  std::vector<Block> blocks(std::string_view key, std::string_view fields) const {
    std::vector<Block> found;
    for (const Literal* each : repeated(key)) found.emplace_back(*each, text_, fields);
    return found;
  }

  size_t line() const { return literal_.line; }

 private:
  std::string_view start_of(const Literal& field) const {
    return text_.substr(field.begin, std::min<size_t>(field.end - field.begin, 20));
  }

  /// Whether they are listed in brackets or given one at a time.
  std::vector<const Literal*> repeated(std::string_view key) const {
    std::vector<const Literal*> values;
    for (const Literal& field : literal_.items) {
      if (field.key != key) continue;
      if (text_[field.begin] != '[') {
        values.push_back(&field);
        continue;
      }
      for (const Literal& item : field.items) values.push_back(&item);
    }
    return values;
  }

  const Literal& literal_;
  std::string_view text_;
};

/// The product of the fixed sizes, and the number of free ones.
std::pair<int64_t, size_t> volume_of(Shape shape) {
  const size_t free = std::erase(shape, -1);
  return {element_count(shape), free};
}

TensorConfig read_tensor(const Block& block) {
  TensorConfig tensor{.name = block.word("name"),
                      .dims = block.numbers("dims", -1, kMostCount),
                      .format = block.choice("format", "FORMAT_NONE FORMAT_NHWC FORMAT_NCHW"),
                      .is_shape_tensor = block.flag("is_shape_tensor"),
                      .label_filename = block.word("label_filename")};
  if (const std::string type = block.word("data_type"); !type.empty()) {
    if (type.starts_with("TYPE_")) tensor.type = datatype_named(type.substr(5));
    if (!tensor.type) fail("line {}: pliant cannot serve '{}' as {}", block.line(), tensor.name, type);
  }
  for (const Block& reshape : block.blocks("reshape", "shape"))
    tensor.reshape = reshape.numbers("shape", -1, kMostCount);
  if (tensor.reshape && volume_of(*tensor.reshape) != volume_of(tensor.dims)) {
    fail("line {}: '{}' has dims {}, which cannot be reshaped to {}", block.line(), tensor.name,
         interop::bracketed(tensor.dims), interop::bracketed(*tensor.reshape));
  }
  return tensor;
}

std::vector<TensorConfig> read_tensors(const Block& top, std::string_view side, std::string_view fields) {
  std::vector<TensorConfig> tensors;
  for (const Block& block : top.blocks(side, fields)) {
    if (std::ranges::count(tensors, block.word("name"), &TensorConfig::name) > 0) {
      fail("line {}: the {} '{}' is listed twice", block.line(), side, block.word("name"));
    }
    tensors.push_back(read_tensor(block));
  }
  return tensors;
}

void read_batching(const Block& top, ModelConfig& config) {
  for (const Block& block : top.blocks("dynamic_batching",
                                       "preferred_batch_size max_queue_delay_microseconds preserve_ordering "
                                       "priority_levels default_priority_level default_queue_policy "
                                       "priority_queue_policy")) {
    DynamicBatching batching{
        .preferred_batch_size = block.numbers("preferred_batch_size", 1, config.max_batch_size.value_or(kMostCount)),
        .priority_levels = static_cast<uint64_t>(block.count("priority_levels")),
        .default_priority_level =
            static_cast<uint64_t>(block.count("default_priority_level", block.count("priority_levels"))),
        .max_queue_delay = microseconds(block.count("max_queue_delay_microseconds", kMostMicroseconds))};
    for (const Block& policy :
         block.blocks("default_queue_policy",
                      "timeout_action default_timeout_microseconds allow_timeout_override max_queue_size")) {
      batching.max_queue_size = static_cast<size_t>(policy.count("max_queue_size"));
      const microseconds timeout(policy.count("default_timeout_microseconds", kMostMicroseconds));
      if (policy.choice("timeout_action", "REJECT DELAY") == "REJECT") {
        batching.timeout = timeout;
      } else {
        config.unheeded.emplace_back("timeout_action: DELAY");
      }
    }
    if (block.find("priority_queue_policy") != nullptr) config.unheeded.emplace_back("priority_queue_policy");
    config.dynamic_batching = std::move(batching);
  }
}

void read_instances(const Block& top, ModelConfig& config) {
  for (const Block& block : top.blocks(
           "instance_group", "name kind count gpus profile passive rate_limiter secondary_devices host_policy")) {
    InstanceGroup group{.kind = block.choice("kind", "KIND_AUTO KIND_GPU KIND_CPU KIND_MODEL"),
                        .count = std::max(static_cast<int>(block.count("count", kMostInstances)), 1),
                        .gpus = block.numbers("gpus", 0, kMostInstances)};
    if (!block.flag("passive")) config.instance_groups.push_back(std::move(group));
  }
}

void read_versions(const Block& top, ModelConfig::VersionPolicy& policy) {
  for (const Block& block : top.blocks("version_policy", "latest all specific")) {
    if (block.find("all") != nullptr) policy.latest = std::numeric_limits<size_t>::max();
    for (const Block& latest : block.blocks("latest", "num_versions"))
      policy.latest = static_cast<size_t>(std::max<int64_t>(latest.count("num_versions"), 1));
    for (const Block& specific : block.blocks("specific", "versions"))
      policy.versions = specific.numbers("versions", 1, std::numeric_limits<int64_t>::max());
  }
}

void refuse_what_is_not_served(const Block& top) {
  for (const std::string& key : words_of("sequence_batching ensemble_scheduling batch_input batch_output")) {
    const Literal* field = top.find(key);
    if (field != nullptr) fail("line {}: pliant serve has no {}; run this model inside Triton", field->line, key);
  }
  for (const Block& policy : top.blocks("model_transaction_policy", "decoupled")) {
    if (policy.flag("decoupled")) fail("line {}: pliant serve has no decoupled models", policy.line());
  }
  if (!top.word("backend").empty()) top.choice("backend", "pliant onnxruntime tensorrt openvino");
  if (!top.word("platform").empty()) top.choice("platform", "pliant onnxruntime_onnx tensorrt_plan");
}

}  // namespace

std::string_view datatype_name(DType type) { return interop::triton_type_name(type); }

std::optional<DType> datatype_named(std::string_view name) { return interop::triton_type_named(name); }

ModelConfig read_config(std::string_view text) {
  const std::string plain = interop::plain_text(text);
  const Literal literal = interop::parse_literals(plain);
  const Block top(literal, plain,
                  "name platform backend runtime version_policy max_batch_size input output batch_input batch_output "
                  "optimization dynamic_batching sequence_batching ensemble_scheduling instance_group "
                  "default_model_filename cc_model_filenames metric_tags parameters model_warmup model_operations "
                  "model_transaction_policy model_repository_agents response_cache model_metrics");
  refuse_what_is_not_served(top);
  ModelConfig config{
      .name = top.word("name"),
      .default_model_filename = top.word("default_model_filename"),
      .inputs = read_tensors(top, "input",
                             "name data_type format dims reshape is_shape_tensor allow_ragged_batch optional "
                             "is_non_linear_format_io"),
      .outputs = read_tensors(top, "output",
                              "name data_type dims reshape label_filename is_shape_tensor is_non_linear_format_io")};
  if (top.find("max_batch_size") != nullptr) config.max_batch_size = top.count("max_batch_size");
  read_batching(top, config);
  read_instances(top, config);
  read_versions(top, config.version_policy);
  for (const Block& parameter : top.blocks("parameters", "key value")) {
    for (const Block& value : parameter.blocks("value", "string_value"))
      config.parameters[parameter.word("key")] = value.word("string_value");
  }
  for (const char* key : {"model_repository_agents", "metric_tags"}) {
    if (top.find(key) != nullptr) config.unheeded.emplace_back(key);
  }
  return config;
}

}  // namespace pliant::serve
