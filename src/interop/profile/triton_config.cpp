#include "interop/profile/triton_config.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "base/text.h"
#include "contract/graph_contract.h"
#include "interop/fixed_axis.h"
#include "interop/plain_text.h"
#include "interop/profile/check_ranges.h"
#include "interop/profile/literal.h"
#include "interop/profile/triton_writing.h"
#include "interop/triton_types.h"

namespace pliant::interop {
namespace {

/// The values of a repeated field, whether they are listed or given one at a time.
std::vector<const Literal*> repeated(const Literal& message, std::string_view key, std::string_view text) {
  std::vector<const Literal*> values;
  for (const Literal& field : message.items) {
    if (field.key != key) continue;
    if (text[field.begin] != '[') values.push_back(&field);
    for (const Literal& item : field.items) {
      if (text[field.begin] == '[') values.push_back(&item);
    }
  }
  return values;
}

/// Of the names not yet listed, the one that starts most like `typed`; their count if all are listed.
size_t likeliest_meant(const std::string& typed, const std::vector<std::string>& names,
                       const std::vector<bool>& is_listed) {
  const auto shared = [&](size_t i) { return std::ranges::mismatch(typed, names[i]).in1 - typed.begin(); };
  size_t best = names.size();
  for (size_t i = 0; i < names.size(); ++i) {
    if (!is_listed[i] && (best == names.size() || shared(i) > shared(best))) best = i;
  }
  return best;
}

class ConfigCheck {
 public:
  ConfigCheck(const Contract& contract, std::string_view text)
      : contract_(contract),
        fitter_(contract.details().variants()),
        signature_(fitter_.signature()),
        description_(contract.describe()),
        text_(plain_text(text)),
        config_(parse_literals(text_)) {}

  Report run() && {
    read_batch();
    read_entries("input", description_.inputs, inputs_);
    if (const std::optional<Box> box = check_inputs()) find_outputs(*box);
    read_entries("output", description_.outputs, outputs_);
    for (Entry& entry : outputs_) check_output(entry);
    for (const Entry& entry : inputs_) edit_dims(entry);
    for (const Entry& entry : outputs_) edit_dims(entry);
    report_.is_changed = !edits_.empty();
    std::ranges::sort(edits_, std::greater(),
                      [](const Edit& edit) { return std::tie(edit.begin, edit.end, edit.text); });
    for (const Edit& edit : edits_) text_.replace(edit.begin, edit.end - edit.begin, edit.text);
    report_.corrected = trimmed(text_);
    return std::move(report_);
  }

 private:
  struct Edit {
    size_t begin = 0;
    size_t end = 0;
    std::string text;
  };

  struct Entry {
    const Literal* message = nullptr;
    size_t port = 0;
    /// What the model sees, with the batch axis: as the config has it, and corrected.
    Shape given;
    Shape shape;
  };

  Problem& add(const std::string& name, std::string message) {
    return report_.problems.emplace_back(Problem{.input = name, .message = std::move(message)});
  }
  void replace(const Literal& value, std::string text) { edits_.push_back({value.begin, value.end, std::move(text)}); }
  void remove(const Literal& field) {
    const size_t next = text_.find_first_not_of(" \t\n", field.end);
    edits_.push_back({field.key_begin, next < text_.size() && text_[next] == ',' ? next + 1 : field.end, ""});
  }

  void read_batch() {
    const Literal* field = config_.item("max_batch_size");
    given_batch_ = batch_ = field != nullptr ? field->number() : 0;
    if (batch_ == 0) return;
    const std::string obstacle = batch_obstacle(signature_.graph(), description_);
    if (batch_ < 0 || !obstacle.empty()) {
      add("", batch_ < 0 ? fmt::format("max_batch_size cannot be {}", batch_)
                         : fmt::format("max_batch_size {} needs a free axis 0 on every input and output, but {}\n"
                                       "  set it to 0 and write whole shapes in dims",
                                       batch_, obstacle));
      batch_ = 0;
      replace(*field, "0");
      if (const Literal* batching = config_.item("dynamic_batching")) remove(*batching);
    } else if (config_.item("dynamic_batching") != nullptr && !rows_never_mix(description_)) {
      report_.warnings.emplace_back(
          "dynamic_batching joins requests along axis 0, and pliant cannot show that this model keeps their rows "
          "apart");
    }
  }

  void read_entries(std::string_view side, const std::vector<PortDescription>& ports, std::vector<Entry>& entries) {
    std::vector<std::string> names;
    for (const PortDescription& port : ports) names.push_back(port.name);
    const std::vector<const Literal*> messages = repeated(config_, side, text_);
    std::vector<bool> is_listed;
    for (const std::string& name : names) {
      is_listed.push_back(std::ranges::any_of(messages, [&](const Literal* each) { return name_of(*each) == name; }));
    }
    for (const Literal* message : messages) {
      const std::string name = name_of(*message);
      auto port = static_cast<size_t>(std::ranges::find(names, name) - names.begin());
      if (port == names.size()) {
        add(name, fmt::format("the model has no {} '{}'; it has {}{}", side, name, quoted_list(names),
                              suggestion(name, names)));
        port = likeliest_meant(name, names, is_listed);
        if (port == names.size()) {
          remove_entry(*message, messages);
          continue;
        }
        is_listed[port] = true;
        replace(*message->item("name"), string_literal(names[port]));
      }
      check_type(*message, ports[port]);
      entries.push_back(read_dims(*message, port, ports[port], side == "input"));
    }
    // Triton completes a config that lists no inputs at all, and lets one leave outputs out.
    for (size_t port = 0; port < ports.size() && side == "input" && !messages.empty(); ++port) {
      if (is_listed[port]) continue;
      add(names[port], fmt::format("the config leaves out the input '{}'", names[port]));
      Shape shape = open_shape(ports[port]);
      edits_.push_back({text_.size(), text_.size(),
                        (text_.ends_with('\n') ? "" : "\n") + port_block(side, ports[port], shape, batch_ > 0)});
    }
  }

  /// A list may not end in a comma, so the last entry takes the one before it along.
  void remove_entry(const Literal& message, const std::vector<const Literal*>& all) {
    const size_t before = text_.find_last_not_of(" \t\n", message.key_begin - 1);
    const bool follows_comma = &message != all.front() && before < text_.size() && text_[before] == ',';
    const bool comma_is_gone = !edits_.empty() && edits_.back().begin <= before && before < edits_.back().end;
    follows_comma && !comma_is_gone ? edits_.push_back({before, message.end, ""}) : remove(message);
  }

  static std::string name_of(const Literal& message) {
    if (message.item("name") == nullptr) fail("line {}: an input or output has no name", message.line);
    return message.item("name")->text;
  }

  void check_type(const Literal& message, const PortDescription& port) {
    const Literal* type = message.item("data_type");
    const std::string wanted = config_type_name(port.type);
    if (type == nullptr || type->text == wanted) return;
    const auto says = [&](std::string_view key, std::string_view value) {
      return config_.item(key) != nullptr && config_.item(key)->text == value;
    };
    // An engine's types are chosen when it is built, and TensorRT 8 has no int64.
    const bool is_engine = says("platform", "tensorrt_plan") || says("backend", "tensorrt");
    const bool could_be_built = port.type == DType::kI64 ? type->text == "TYPE_INT32"
                                                         : is_float(port.type) && type->text.starts_with("TYPE_FP");
    const std::string text =
        fmt::format("'{}' is {} in the model, and {} in the config", port.name, wanted, type->text);
    if (is_engine && could_be_built) return report_.warnings.push_back(text + "; the engine must have been built so");
    add(port.name, text);
    replace(*type, wanted);
  }

  Entry read_dims(const Literal& message, size_t index, const PortDescription& port, bool is_input) {
    Entry entry{.message = &message, .port = index, .given = given_batch_ > 0 ? Shape{kAnySize} : Shape{}};
    const Literal* reshape = message.item("reshape");
    for (const Literal* size :
         reshape != nullptr ? repeated(*reshape, "shape", text_) : repeated(message, "dims", text_)) {
      entry.given.push_back(size->number());
    }
    const Shape wanted = open_shape(port);
    if (wanted.empty() && entry.given == Shape{1}) entry.given.clear();  // Triton has no scalars
    entry.shape = entry.given;
    if (entry.shape.size() != wanted.size()) {
      const bool repeats_batch = given_batch_ > 0 && entry.shape.size() == wanted.size() + 1;
      const bool lacks_batch = given_batch_ == 0 && entry.shape.size() + 1 == wanted.size();
      add(port.name, fmt::format("'{}' is {} in the model, and {} in the config{}", port.name, bracketed(wanted, ", "),
                                 bracketed(entry.given, ", "),
                                 repeats_batch ? "\n  with max_batch_size above 0, dims leave out the batch axis"
                                 : lacks_batch ? "\n  with max_batch_size 0, dims are the whole shape"
                                               : ""));
      if (repeats_batch) entry.shape.erase(entry.shape.begin());
      if (lacks_batch) entry.shape.insert(entry.shape.begin(), wanted[0]);
      if (!repeats_batch && !lacks_batch) entry.shape = wanted;
    }
    for (size_t axis = 0; axis < wanted.size(); ++axis) {
      int64_t& size = entry.shape[axis];
      if (axis == 0 && given_batch_ > 0) size = batch_ > 0 ? kAnySize : wanted[0];
      const bool is_free = is_input && signature_.symbol_at(index, axis);
      const bool is_possible = size == kAnySize || (size > 0 && size <= kLargestAxis);
      const bool may_be_open = !is_input && size == kAnySize && !declares_size(index, axis);
      if ((is_possible && (is_free || wanted[axis] == kAnySize)) || size == wanted[axis] || may_be_open) continue;
      const std::string weight = is_input && !is_free ? weight_that_fixes(signature_.graph(), index, axis) : "";
      Problem& problem =
          add(port.name,
              fmt::format("axis {} of '{}' is {} in the model, and {} in the config{}", axis, port.name, wanted[axis],
                          size, weight.empty() ? "" : fmt::format("\n  {} comes from {}", wanted[axis], weight)));
      problem.axis = axis;
      problem.got = std::exchange(size, wanted[axis]);
      problem.nearest = {wanted[axis]};
    }
    return entry;
  }

  bool declares_size(size_t output, size_t axis) const {
    const auto& shape = signature_.graph().outputs[output].shape;
    return shape && axis < shape->size() && (*shape)[axis].size;
  }

  /// The sizes that the config fixes must be ones that the graph accepts. Returns the range that it lets in.
  std::optional<Box> check_inputs() {
    Box box = fitter_.usual_box();
    std::vector<std::pair<int, int64_t*>> fixed;
    for (Entry& entry : inputs_) {
      for (size_t axis = 0; axis < entry.shape.size(); ++axis) {
        const std::optional<int> id = signature_.symbol_at(entry.port, axis);
        if (id && entry.shape[axis] != kAnySize) fixed.emplace_back(*id, &entry.shape[axis]);
        if (id && axis == 0 && batch_ > 0) box[kMax][*id] = batch_;
      }
    }
    const auto pin = [&](Point point) {
      for (const auto& [id, size] : fixed) point[id] = *size;
      return point;
    };
    const Point wanted = pin(fitter_.fit(pin(box[kOpt])).value_or(box[kOpt]));
    const Verdict verdict = contract_.check(signature_.shapes_at(wanted), signature_.values_at(wanted));
    std::vector<Problem> none;
    const Point opt = verdict.nearest.empty() ? wanted : signature_.read(verdict.nearest, verdict.nearest_values, none);
    if (opt != pin(opt) || (!verdict.ok() && verdict.nearest.empty()))
      std::ranges::copy(verdict.problems, std::back_inserter(report_.problems));
    for (const auto& [id, size] : fixed) *size = opt[id];

    std::optional<Box> fitted = fitter_.fit(Box{pin(box[kMin]), opt, pin(box[kMax])});
    if (!fitted) return std::nullopt;
    for (std::string& warning : box_warnings(fitter_, *fitted)) {
      if (warning.starts_with("the range")) report_.warnings.push_back(warning.replace(0, 15, "the config lets in"));
    }
    check_batch_limit(opt);
    return fitted;
  }

  void check_batch_limit(Point point) {
    for (size_t input = 0; input < description_.inputs.size() && batch_ > 1; ++input)
      point[*signature_.symbol_at(input, 0)] = batch_;
    const Verdict verdict = contract_.check(signature_.shapes_at(point), signature_.values_at(point));
    if (batch_ > 1 && !verdict.ok()) report_.warnings.push_back("at max_batch_size, " + verdict.problems[0].message);
    std::ranges::copy(verdict.warnings, std::back_inserter(report_.warnings));
  }

  /// An output's rank may depend on the sizes, as after a Squeeze with no axes, but a config can state only one.
  void find_outputs(const Box& box) {
    std::vector<Verdict> verdicts;
    for (const Point& point : box)
      verdicts.push_back(contract_.check(signature_.shapes_at(point), signature_.values_at(point)));
    for (PortDescription& port : description_.outputs) {
      const auto shape_at = [&](Corner corner) { return verdicts[corner].outputs.at(port.name); };
      const auto has_rank = [&](Corner corner) { return shape_at(corner).size() == port.axes.size(); };
      const bool is_redescribed = std::ranges::none_of(kCorners, has_rank);
      if (is_redescribed) port.axes.assign(shape_at(kMax).size(), AxisDescription{});
      PartialShape steady = shape_at(*std::ranges::find_if(kCorners, has_rank));
      for (const Corner corner : kCorners) {
        for (size_t axis = 0; has_rank(corner) && axis < steady.size(); ++axis) {
          if (shape_at(corner)[axis] != steady[axis]) steady[axis].reset();
        }
      }
      for (size_t axis = 0; is_redescribed && axis < steady.size(); ++axis) port.axes[axis].size = steady[axis];
      steady_outputs_.push_back(std::move(steady));
      const auto odd = std::ranges::find_if_not(kCorners, has_rank);
      if (odd == kCorners.end()) continue;
      std::vector<std::string> inputs;
      for (const auto& [name, shape] : signature_.shapes_at(box[*odd])) inputs.push_back(name + "=" + to_string(shape));
      report_.warnings.push_back(
          fmt::format("'{}' has rank {} at {}, and rank {} elsewhere; a config can state only one", port.name,
                      shape_at(*odd).size(), join(inputs, " "), port.axes.size()));
    }
  }

  void check_output(Entry& entry) {
    const std::string& name = description_.outputs[entry.port].name;
    for (size_t axis = 0; axis < entry.shape.size() && !steady_outputs_.empty(); ++axis) {
      const int64_t size = steady_outputs_[entry.port][axis].value_or(kAnySize);
      if (entry.shape[axis] == kAnySize || entry.shape[axis] == size) continue;
      Problem& problem =
          add(name, fmt::format("axis {} of '{}' {} with these inputs, and is {} in the config", axis, name,
                                size == kAnySize ? "varies" : fmt::format("is {}", size), entry.shape[axis]));
      problem.axis = axis;
      problem.got = std::exchange(entry.shape[axis], size);
      problem.nearest = {size};
    }
  }

  void edit_dims(const Entry& entry) {
    if (entry.shape == entry.given && (batch_ > 0) == (given_batch_ > 0)) return;
    std::string fields = dims_fields(entry.shape, batch_ > 0, " ");
    for (const Literal& field : entry.message->items) {
      if (field.key != "dims" && field.key != "reshape") continue;
      fields.empty() ? remove(field) : edits_.push_back({field.key_begin, field.end, std::exchange(fields, "")});
    }
    if (!fields.empty()) edits_.push_back({entry.message->end - 1, entry.message->end - 1, " " + fields + " "});
  }

  const Contract& contract_;
  RangeFitter fitter_;
  const Signature& signature_;
  Description description_;
  std::string text_;
  Literal config_;
  /// max_batch_size, as given and as corrected.
  int64_t given_batch_ = 0;
  int64_t batch_ = 0;
  std::vector<Entry> inputs_;
  std::vector<Entry> outputs_;
  /// By output: the sizes that are the same over the range. Empty if no shapes work.
  std::vector<PartialShape> steady_outputs_;
  std::vector<Edit> edits_;
  Report report_;
};

}  // namespace

bool is_triton_config(std::string_view text) {
  const std::string code = without_comments(plain_text(text));
  const auto has = [&](std::string_view word) { return code.find(word) != std::string::npos; };
  if (has("data_type") && has("TYPE_")) return true;
  return !has("_shape") && (has("max_batch_size:") || has("platform:") || has("backend:"));
}

Report check_triton_config(const Contract& contract, std::string_view text) {
  return ConfigCheck(contract, text).run();
}

}  // namespace pliant::interop
