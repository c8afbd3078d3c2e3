// Preloaded, it makes the system fail as these variables say:
//   DISK_ROOM=N        writes to files fail with ENOSPC after N bytes in all
//   KILL_AFTER=N       the process is killed after N bytes instead
//   NO_NAMELESS_FILES  O_TMPFILE is refused, as on NFS
//   HIDDEN_LIBRARY=S   no library with S in its name can be opened
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define REAL(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))

ssize_t write(int file, const void* bytes, size_t count) {
  static _Atomic size_t written;
  const char* limit = getenv("KILL_AFTER") ? getenv("KILL_AFTER") : getenv("DISK_ROOM");
  struct stat facts;
  if (!limit || file <= STDERR_FILENO || fstat(file, &facts) != 0 || !S_ISREG(facts.st_mode)) {
    return REAL(write)(file, bytes, count);
  }
  const size_t room = strtoul(limit, NULL, 10), before = written;
  if (before >= room) {
    if (getenv("KILL_AFTER")) raise(SIGKILL);
    errno = ENOSPC;
    return -1;
  }
  if (count > room - before) count = room - before;
  written += count;
  return REAL(write)(file, bytes, count);
}

int open(const char* path, int flags, ...) {
  const int is_nameless = (flags & O_TMPFILE) == O_TMPFILE;
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = is_nameless || (flags & O_CREAT) ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  if (!is_nameless || !getenv("NO_NAMELESS_FILES")) return REAL(open)(path, flags, mode);
  errno = EOPNOTSUPP;
  return -1;
}

void* dlopen(const char* path, int flags) {
  const char* hidden = getenv("HIDDEN_LIBRARY");
  return REAL(dlopen)(path && hidden && strstr(path, hidden) ? "/hidden/by/the/test.so" : path, flags);
}
