#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "pliant/tensor.h"

// darknet's two files: a .cfg that lists the layers, and a .weights file that holds their numbers and nothing else.
namespace pliant::darknet {

/// A [name] and the key=value lines under it. A value of the wrong kind is an error that gives its line.
class Section {
 public:
  Section(std::string name, std::string file, size_t line)
      : name_(std::move(name)), file_(std::move(file)), line_(line) {}

  /// Like darknet, it keeps the first of two values for one key.
  void set(const std::string& key, const std::string& value, size_t line) { settings_.try_emplace(key, value, line); }

  const std::string& name() const { return name_; }
  /// "the [route] at line 12 of yolov3.cfg"
  std::string place() const;
  bool has(const std::string& key) const { return settings_.contains(key); }
  std::string text(const std::string& key, const std::string& fallback) const;
  double real(const std::string& key, double fallback) const;
  int64_t integer(const std::string& key, int64_t fallback, int64_t least, int64_t most) const;
  /// These two are empty if the key is absent.
  std::vector<double> reals(const std::string& key) const;
  std::vector<int64_t> integers(const std::string& key, int64_t least, int64_t most) const;

 private:
  [[noreturn]] void fail_value(const std::string& key, std::string_view expected) const;

  std::string name_;
  std::string file_;
  size_t line_;
  /// Each key's value and line.
  std::map<std::string, std::pair<std::string, size_t>> settings_;
};

/// The first section is [net]. `file` is for messages.
std::vector<Section> parse_config(std::string_view text, const std::string& file);

/// The float32 numbers of a .weights file, after its header.
Tensor read_weights(const std::string& path);

}  // namespace pliant::darknet
