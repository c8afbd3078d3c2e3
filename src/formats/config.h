#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace pliant {

/// A JSON object of settings. Keys are paths such as "vision_config.window_size". A key that is absent or null gives
/// the fallback; one of the wrong type is an error that names it.
class Config {
 public:
  /// No settings.
  Config() : Config("{}", "the settings") {}
  /// `name` is for messages.
  Config(std::string_view text, std::string name);
  static Config read(const std::string& path);

  bool has(std::string_view key) const { return find(key) != nullptr; }
  std::string text(std::string_view key, const std::string& fallback) const;
  bool flag(std::string_view key, bool fallback) const;
  double real(std::string_view key, double fallback) const;
  /// A whole number from `least` to `most`.
  int64_t integer(std::string_view key, int64_t fallback, int64_t least, int64_t most) const;
  std::vector<double> reals(std::string_view key, std::vector<double> fallback) const;
  /// The numbers of a value that is one number, a list, or a list of lists. Empty if it is absent.
  std::vector<double> flat_reals(std::string_view key) const;
  /// A list of strings; empty if it is absent.
  std::vector<std::string> text_list(std::string_view key) const;
  bool is_section(std::string_view key) const;
  std::optional<Config> section(std::string_view key) const;
  /// The members of an object of strings.
  std::map<std::string, std::string> texts(std::string_view key) const;
  /// The members of an object of whole numbers.
  std::map<std::string, int64_t> integers(std::string_view key) const;

  const std::string& name() const { return name_; }

 private:
  const nlohmann::json* find(std::string_view key) const;
  [[noreturn]] void fail_type(std::string_view key, std::string_view expected) const;

  std::string name_;
  std::shared_ptr<const nlohmann::json> root_;
};

/// Throws Error, with the line and column, unless `text` is a JSON object.
nlohmann::json parse_json_object(std::string_view text, const std::string& name);

}  // namespace pliant
