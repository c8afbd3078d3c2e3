// A libcuda.so.1 whose GPU has 256 MiB, which are the host's, and runs nothing.
//   DRIVER_VERSION=N   as cuDriverGetVersion gives it
//   DRIVER_START=N     what cuInit returns
//   DRIVER_LACKS=NAME  a function that it does not have
//   GPU_MAJOR=N        the compute capability
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

enum { kOutOfMemory = 2, kBadImage = 200, kMultiprocessors = 16, kMajor = 75, kSharedBytes = 97, kTotal = 256 << 20 };

static _Atomic size_t used;

static int setting(const char* name, int usual) { return getenv(name) ? atoi(getenv(name)) : usual; }

static int succeed(void) { return 0; }
static int start(void) { return setting("DRIVER_START", 0); }
static int give_zero(int* number) { return *number = 0; }
static int give_one(int* number) { return *number = 1, 0; }
static int give_handle(void** handle) { return *handle = (void*)&used, 0; }
static int give_name(char* name) { return strcpy(name, "Stand-in"), 0; }
static int describe(int error, const char** words) { return *words = error == kBadImage ? "bad image" : "broken", 0; }

static int give_attribute(int* value, int which) {
  *value = which == kMajor ? setting("GPU_MAJOR", 8) : which == kSharedBytes ? 99 << 10 : which == kMultiprocessors;
  return 0;
}

static int give_memory_info(size_t* free, size_t* total) { return *free = kTotal - used, *total = kTotal, 0; }

static int allocate(void** memory, size_t bytes) {
  if (used + bytes > kTotal) return kOutOfMemory;
  *memory = memset(aligned_alloc(256, (bytes + 255) / 256 * 256), 0, bytes);
  used += malloc_usable_size(*memory);
  return 0;
}

static int release(void* memory) { return used -= malloc_usable_size(memory), free(memory), 0; }
static int copy(void* to, const void* from, size_t bytes) { return memcpy(to, from, bytes), 0; }

// It takes only what nvrtc.c gives.
static int load_module(void** module, const char* image) {
  return strcmp(image, "a whole kernel") == 0 ? give_handle(module) : kBadImage;
}

static int give_capture_info(void* stream, int* status, void* id, void* graph, void** nodes, void* edges,
                             size_t* count) {
  static void* node;
  return *nodes = &node, *count = 1, 0;
}

static const struct {
  const char* name;
  void* function;
} kFunctions[] = {{"cuInit", start},
                  {"cuGetErrorName", describe},
                  {"cuGetErrorString", describe},
                  {"cuDeviceGetCount", give_one},
                  {"cuDeviceGet", give_zero},
                  {"cuDeviceGetName", give_name},
                  {"cuDeviceGetAttribute", give_attribute},
                  {"cuMemGetInfo", give_memory_info},
                  {"cuMemAlloc", allocate},
                  {"cuMemHostAlloc", allocate},
                  {"cuMemFree", release},
                  {"cuMemFreeHost", release},
                  {"cuMemcpyAsync", copy},
                  {"cuModuleLoadData", load_module},
                  {"cuModuleGetFunction", give_handle},
                  {"cuStreamCreate", give_handle},
                  {"cuStreamGetCaptureInfo", give_capture_info}};

int cuDriverGetVersion(int* version) { return *version = setting("DRIVER_VERSION", 13000), 0; }

int cuGetProcAddress_v2(const char* name, void** function) {
  *function = getenv("DRIVER_LACKS") && strcmp(name, getenv("DRIVER_LACKS")) == 0 ? NULL : (void*)succeed;
  for (size_t k = 0; k < sizeof kFunctions / sizeof kFunctions[0]; ++k) {
    if (strcmp(name, kFunctions[k].name) == 0) *function = kFunctions[k].function;
  }
  return 0;
}
