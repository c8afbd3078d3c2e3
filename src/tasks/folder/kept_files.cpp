#include "tasks/folder/kept_files.h"

#include <filesystem>

#include "base/fail.h"
#include "base/file.h"
#include "base/lines.h"
#include "base/text.h"
#include "base/unicode.h"

namespace pliant {
namespace {

bool is_regular(const std::string& path) {
  std::error_code error;
  return std::filesystem::is_regular_file(path, error);
}

bool is_name(int index, const std::string& name) { return name != std::to_string(index); }

}  // namespace

void check_replaceable(const std::string& path, std::string_view own_start) {
  if (!is_regular(path)) return;
  const auto file = MappedFile::open(path);
  if (file->bytes().empty() || file->bytes().starts_with(own_start)) return;
  fail("{} exists already, and is not what an earlier run wrote: choose another name, or pass --overwrite", path);
}

ClassesFile::ClassesFile(std::string path) : path_(std::move(path)) {
  if (!is_regular(path_)) return;
  const std::string text = read_text(path_);
  int index = 0;
  for (const std::string_view line : lines_of(trimmed(text))) {
    if (const std::string_view name = trimmed(line); !name.empty()) names_[index] = name;
    ++index;
  }
}

void ClassesFile::check(int index, const std::string& name) const {
  const auto kept = names_.find(index);
  if (kept == names_.end() || !is_name(index, kept->second) || !is_name(index, name)) return;
  if (composed(kept->second) == trimmed(composed(yolo_classes({{0, name}})))) return;
  fail("{} calls class {} '{}', and this run calls it '{}': choose another folder, or pass --overwrite", path_, index,
       kept->second, name);
}

Classes merged(Classes classes, const Classes& kept) {
  for (const auto& [index, name] : kept) {
    if (is_name(index, name) || !classes.contains(index)) classes[index] = name;
  }
  return classes;
}

}  // namespace pliant
