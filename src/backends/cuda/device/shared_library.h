#pragma once

#include <string>
#include <vector>

namespace pliant::cuda {

/// One of NVIDIA's libraries. It stays open for as long as the process lives.
class SharedLibrary {
 public:
  /// Opens the first of `files` that is in NVIDIA's wheels, on the loader's paths or in the toolkit's usual folder.
  /// If there is none, the Error names `title` and ends with `cure`.
  SharedLibrary(std::string title, const std::vector<std::string>& files, const std::string& cure);

  template <typename Function>
  void find(Function& function, const char* name) const {
    function = reinterpret_cast<Function>(address_of(name));
  }

 private:
  void* address_of(const char* name) const;

  std::string title_;
  void* handle_ = nullptr;
};

}  // namespace pliant::cuda
