#pragma once

namespace pliant {

/// While one exists, the files that this thread maps are first copied to nameless temporary files. A program that runs
/// for long needs that: a mapping changes when its file is written over, and faults when the file is cut short.
class PrivateCopies {
 public:
  PrivateCopies();
  PrivateCopies(const PrivateCopies&) = delete;
  PrivateCopies& operator=(const PrivateCopies&) = delete;
  ~PrivateCopies();

  /// A descriptor of a copy of the open file, for the caller to close. -1 if none is wanted, or there is no room.
  static int copy_if_wanted(int descriptor);
};

}  // namespace pliant
