#pragma once

#include <string>
#include <vector>

namespace pliant {

struct PictureFile {
  /// As the user would write it.
  std::string path;
  /// Its place inside the folder that was given, which its outputs keep: "night/0017.jpg".
  std::string name;
};

/// Files are taken as they are, even if they are missing. A folder gives the pictures in it and below it, by name,
/// without hidden files, pipes, pliant's own drawings and the folder `drawings`. Throws for a folder that has none.
std::vector<PictureFile> list_pictures(const std::vector<std::string>& arguments, const std::string& drawings);

}  // namespace pliant
