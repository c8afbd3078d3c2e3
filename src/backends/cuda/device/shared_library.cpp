#include "backends/cuda/device/shared_library.h"

#include <dlfcn.h>
#include <glob.h>
#include <unistd.h>

#include <sstream>

#include "base/environment.h"
#include "base/fail.h"

namespace pliant::cuda {
namespace {

std::string own_folder() {
  Dl_info info{};
  if (dladdr(reinterpret_cast<void*>(&own_folder), &info) == 0) return ".";
  const std::string path = info.dli_fname;
  return path.substr(0, path.rfind('/'));
}

std::vector<std::string> matches(const std::string& pattern) {
  glob_t found{};
  std::vector<std::string> paths;
  if (glob(pattern.c_str(), 0, nullptr, &found) == 0) paths.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return paths;
}

void* open_library(const std::string& path) { return dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL); }

void* open_in(const std::string& folders, const std::string& file) {
  for (const std::string& path : matches(folders + file)) {
    void* handle = open_library(path);
    if (handle == nullptr) continue;
    // NVRTC later opens this one by its bare name, which works only if it is loaded already.
    if (file.starts_with("libnvrtc")) {
      for (const std::string& builtins : matches(path.substr(0, path.rfind('/')) + "/libnvrtc-builtins.so.*")) {
        open_library(builtins);
      }
    }
    return handle;
  }
  return nullptr;
}

bool is_on_library_path(const std::string& file) {
  std::istringstream folders(variable("LD_LIBRARY_PATH"));
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (access(fmt::format("{}/{}", folder, file).c_str(), R_OK) == 0) return true;
  }
  return false;
}

// The wheels beside pliant's package come before the system's copy, which may be older or for another CUDA, and which a
// PyTorch imported later would get too. Only a copy that is loaded already, or that the user names, comes before them.
void* open_from_package(const std::string& file) {
  if (void* loaded = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NOLOAD)) return loaded;
  return is_on_library_path(file) ? nullptr : open_in(own_folder() + "/../../nvidia/*/lib/", file);
}

void* open_elsewhere(const std::string& file) {
  const std::string here = own_folder();
  for (const std::string& folders : {here + "/../nvidia/*/lib/", here + "/../../nvidia/*/lib/",
                                     here + "/../deps/*/nvidia/*/lib/", std::string("/usr/local/cuda/lib64/")}) {
    if (void* handle = open_in(folders, file)) return handle;
  }
  return nullptr;
}

}  // namespace

SharedLibrary::SharedLibrary(std::string title, const std::vector<std::string>& files, const std::string& cure)
    : title_(std::move(title)) {
  std::string reason;
  for (const std::string& file : files) {
    handle_ = open_from_package(file);
    if (handle_ == nullptr) handle_ = open_library(file);
    if (handle_ != nullptr) return;
    if (reason.empty()) reason = dlerror();
    handle_ = open_elsewhere(file);
    if (handle_ != nullptr) return;
  }
  fail_device("cannot load {} ({}); {}", title_, reason, cure);
}

void* SharedLibrary::address_of(const char* name) const {
  void* address = dlsym(handle_, name);
  if (address == nullptr) fail_device("{} is too old: it lacks {}", title_, name);
  return address;
}

}  // namespace pliant::cuda
