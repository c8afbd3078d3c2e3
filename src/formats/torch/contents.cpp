#include "formats/torch/contents.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <span>

#include "base/fail.h"
#include "base/fail_again.h"

namespace pliant::torch {
namespace {

using nlohmann::json;
using pickle::Object;

/// Where trainers keep the weights, the likeliest first.
constexpr std::string_view kWrapperKeys[] = {"state_dict", "model_state_dict", "model_state", "model", "module",
                                             "net",        "network",          "weights",     "params"};

/// Any number of tensors may be views of one storage.
constexpr uint64_t kMostCopiesOfFile = 16;
constexpr uint64_t kSpareCopiedBytes = uint64_t{128} << 20;

/// A pickle's objects may be shared or hold themselves, so a walk over a small file could be endless.
class Walk {
 public:
  static constexpr size_t kMostDepth = 48;
  static constexpr size_t kMostVisits = 10'000'000;
  static constexpr size_t kBytesInAVisit = 32;

  /// Runs `visit` unless the walk is inside `object` already, or too deep. `text` is what the visit copies.
  template <typename Visit>
  void enter(const Object& object, std::string_view text, const Visit& visit) {
    count(1 + text.size() / kBytesInAVisit);
    if (path_.size() == kMostDepth || std::ranges::count(path_, &object) > 0) return;
    path_.push_back(&object);
    visit();
    path_.pop_back();
  }

  /// For objects that are searched and not entered.
  void count(size_t objects) { visits_.spend(objects); }

 private:
  std::vector<const Object*> path_;
  Allowance visits_{kMostVisits, fmt::format("its pickle spells out more than {} values", kMostVisits)};
};

bool is_module(const Object& object) { return object.state != nullptr && object.state->find("_modules") != nullptr; }

std::string key_text(const Object& key) {
  return key.kind == Object::kInteger ? std::to_string(key.integer) : std::string(key.text);
}

/// The names of the buffers of a module that state_dict() would leave out.
std::span<const Object* const> transient_names(const Object& attributes) {
  const Object* names = attributes.find("_non_persistent_buffers_set");
  if (names == nullptr) return {};
  if (names->kind == Object::kCall && !names->arguments->items.empty()) names = &names->arguments->item(0);
  return names->items;
}

class WeightFinder {
 public:
  WeightFinder(const StorageFinder& find_storage, Allowance& copies) : find_storage_(find_storage), copies_(copies) {}

  Tensors find(const Object& root) && {
    visit(root, "");
    return std::move(weights_);
  }

 private:
  void visit(const Object& object, const std::string& name) {
    walk_.enter(object, name, [&] {
      if (is_tensor(object)) return add(object, name);
      const std::string prefix = name.empty() ? "" : name + ".";
      if (object.state != nullptr) walk_.count(object.state->entries.size());
      if (is_module(object)) return visit_module(*object.state, prefix);
      for (const auto& [key, value] : object.entries) visit(*value, prefix + key_text(*key));
    });
  }

  void visit_module(const Object& attributes, const std::string& prefix) {
    const std::span<const Object* const> transient = transient_names(attributes);
    for (const std::string_view group : {"_parameters", "_buffers", "_modules"}) {
      const Object* members = attributes.find(group);
      if (members == nullptr) continue;
      for (const auto& [key, value] : members->entries) {
        walk_.count(transient.size());
        if (std::ranges::count(transient, key->text, &Object::text) == 0) visit(*value, prefix + key_text(*key));
      }
    }
  }

  void add(const Object& tensor, const std::string& name) {
    try {
      weights_[name] = rebuild_tensor(tensor, find_storage_, copies_);
    } catch (const Error& error) {
      fail_again(error, "the weight '{}': {}", name, error.what());
    }
  }

  const StorageFinder& find_storage_;
  Allowance& copies_;
  Walk walk_;
  Tensors weights_;
};

Tensors unwrapped_weights(const Object& object, const StorageFinder& find_storage, Allowance& copies,
                          int wrappers_left = 2) {
  for (const std::string_view key : kWrapperKeys) {
    const Object* inside = object.find(key);
    if (wrappers_left == 0 || inside == nullptr || is_tensor(*inside)) continue;
    Tensors weights = unwrapped_weights(*inside, find_storage, copies, wrappers_left - 1);
    if (!weights.empty()) return weights;
  }
  return WeightFinder(find_storage, copies).find(object);
}

/// Tensors, modules and other objects with behaviour give null, and dictionaries leave those out.
json plain_data(const Object& object, Walk& walk) {
  json result;
  walk.enter(object, object.text, [&] {
    if (object.kind == Object::kBool) result = object.integer != 0;
    if (object.kind == Object::kInteger) result = object.integer;
    if (object.kind == Object::kReal) result = object.real;
    if (object.kind == Object::kText) result = object.text;
    if (object.kind == Object::kSequence) {
      result = json::array();
      for (const Object* item : object.items) result.push_back(plain_data(*item, walk));
      return;
    }
    for (const auto& [key, value] : object.entries) {
      walk.enter(*key, key->text, [] {});
      if (json member = plain_data(*value, walk); !member.is_null()) result[key_text(*key)] = std::move(member);
    }
  });
  return result;
}

}  // namespace

Contents contents_of(const Object& root, size_t file_bytes, const StorageFinder& find_storage) {
  if (is_tensor(root)) fail("it holds one tensor, not a model's weights by name");
  Allowance copies(kSpareCopiedBytes + kMostCopiesOfFile * file_bytes,
                   fmt::format("strided tensors, once dense, take over {} times the file's size", kMostCopiesOfFile));
  Contents contents{.weights = unwrapped_weights(root, find_storage, copies)};
  if (contents.weights.empty() && root.find("engine") != nullptr && root.find("input_names") != nullptr) {
    fail("it is a saved TRTModule: give torch.load's result to load_state_dict, on a pliant.torch.TRTModule()");
  }
  if (contents.weights.empty()) fail("it holds no weights: expected a module, or a dictionary of tensors");
  Walk walk;
  if (const json extras = plain_data(root, walk); extras.is_object()) {
    contents.extras = extras.dump(-1, ' ', /*ensure_ascii=*/false, json::error_handler_t::replace);
  }
  return contents;
}

}  // namespace pliant::torch
