#pragma once

#include <optional>
#include <set>
#include <string>
#include <unordered_map>

#include "base/file.h"
#include "tasks/folder/findings.h"

namespace pliant {

/// The sizes and times of change of a file, or of the files in a folder. Empty if there is none.
std::string version_of(const std::string& path);

/// Keeps each picture's findings on the disk until a run is over, so that an interrupted one can go on.
class Journal {
 public:
  /// Takes over the file's records if they have these settings and their sources are unchanged, unless `restart`.
  /// Throws if it cannot be written, is no journal, or another run holds it.
  Journal(std::string path, const std::string& settings, bool restart);
  Journal(const Journal&) = delete;
  Journal& operator=(const Journal&) = delete;
  /// Deletes the file if the run finished, or did nothing.
  ~Journal();

  /// Whether an earlier run with these settings was cut short.
  bool resumes() const { return resumes_; }
  /// Whether that run did this version of the picture.
  bool has(const std::string& picture, const std::string& version) const;
  Findings earlier(const std::string& picture) const;

  /// Notes the state of the files that the answers depend on. One that is absent counts too, since it may appear.
  void add_sources(const std::set<std::string>& paths);
  void add(const Findings& findings, const std::string& version);
  void finish() { worth_keeping_ = false; }

 private:
  struct Record {
    std::string version;
    std::string_view findings;
  };

  /// Returns the length of what is whole.
  size_t read(const std::string& settings);

  std::string path_;
  Descriptor file_;
  std::shared_ptr<const MappedFile> mapped_;
  std::unordered_map<std::string, Record> earlier_;
  bool resumes_ = false;
  bool worth_keeping_ = false;
};

}  // namespace pliant
