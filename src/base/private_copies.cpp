#include "base/private_copies.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include <cerrno>

#include "base/environment.h"

namespace pliant {
namespace {

thread_local int scopes = 0;

/// `copy` once it is whole. Otherwise it is closed.
int filled(int copy, int original) {
  if (copy < 0) return -1;
  for (off_t offset = 0;;) {
    const ssize_t count = sendfile(copy, original, &offset, size_t{1} << 30);
    if (count == 0) return copy;
    if (count < 0 && errno != EINTR) break;
  }
  close(copy);
  return -1;
}

}  // namespace

PrivateCopies::PrivateCopies() { ++scopes; }

PrivateCopies::~PrivateCopies() { --scopes; }

int PrivateCopies::copy_if_wanted(int descriptor) {
  if (scopes == 0) return -1;
  // A disk comes first, since the system can drop its pages. /tmp is often memory.
  const std::string folder = variable("TMPDIR", "/var/tmp");
  const int copy = filled(open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600), descriptor);
  return copy >= 0 ? copy : filled(memfd_create("pliant", MFD_CLOEXEC), descriptor);
}

}  // namespace pliant
