// A libnvrtc that gives one answer for every kernel, and says "compiling" on standard error.
//   NVRTC_MINOR=N  it is version 12.N; below 3 it compiles nothing
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kCompilationFailed = 6 };
static const char kImage[] = "a whole kernel";

static int minor_version(void) { return getenv("NVRTC_MINOR") ? atoi(getenv("NVRTC_MINOR")) : 8; }
static int give_size(size_t* size) { return *size = sizeof kImage, 0; }
static int give_image(char* image) { return memcpy(image, kImage, sizeof kImage), 0; }

int nvrtcVersion(int* major, int* minor) { return *major = 12, *minor = minor_version(), 0; }
const char* nvrtcGetErrorString(void) { return "failed"; }
int nvrtcGetNumSupportedArchs(int* count) { return *count = 1, 0; }
int nvrtcGetSupportedArchs(int* architectures) { return *architectures = 80, 0; }
int nvrtcCreateProgram(void) { return 0; }
int nvrtcDestroyProgram(void) { return 0; }
int nvrtcCompileProgram(void) { return fputs("compiling\n", stderr), minor_version() < 3 ? kCompilationFailed : 0; }
int nvrtcGetProgramLogSize(void* program, size_t* size) { return *size = 1, 0; }
int nvrtcGetProgramLog(void) { return 0; }
int nvrtcGetCUBINSize(void* program, size_t* size) { return give_size(size); }
int nvrtcGetCUBIN(void* program, char* image) { return give_image(image); }
int nvrtcGetPTXSize(void* program, size_t* size) { return give_size(size); }
int nvrtcGetPTX(void* program, char* image) { return give_image(image); }
