# The plugin execution provider. It links to no ONNX Runtime: the one that loads it hands it a table of functions.
find_path(PLIANT_ONNXRUNTIME_INCLUDE_DIR onnxruntime_ep_c_api.h HINTS ${PLIANT_DEPS_DIR}/onnxruntime/include
          PATH_SUFFIXES onnxruntime onnxruntime/core/session)
set(version 0)
if(EXISTS ${PLIANT_ONNXRUNTIME_INCLUDE_DIR}/onnxruntime_c_api.h)
  file(STRINGS ${PLIANT_ONNXRUNTIME_INCLUDE_DIR}/onnxruntime_c_api.h line REGEX "^#define ORT_API_VERSION ")
  string(REGEX MATCH "[0-9]+" version "${line}")
endif()
if(version LESS 24)
  unset(PLIANT_ONNXRUNTIME_INCLUDE_DIR CACHE)
  message(NOTICE "The ONNX Runtime provider is left out: it needs the headers of ONNX Runtime 1.24 or later. "
                 "See docs/onnxruntime-provider.md.")
  return()
endif()

pliant_sources(sources interop/onnxruntime)
add_library(pliant_onnxruntime MODULE ${sources})
target_include_directories(pliant_onnxruntime SYSTEM PRIVATE ${PLIANT_ONNXRUNTIME_INCLUDE_DIR})
target_compile_definitions(pliant_onnxruntime PRIVATE PLIANT_VERSION="${PROJECT_VERSION}")
target_link_libraries(pliant_onnxruntime PRIVATE pliant)
# The back ends stay loaded for good, and so must the library that they were opened from.
target_link_options(pliant_onnxruntime PRIVATE LINKER:-z,nodelete)
