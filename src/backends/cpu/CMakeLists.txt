if(NOT PLIANT_CPU)
  return()
endif()

find_package(hwy CONFIG QUIET)
find_package(OpenMP QUIET COMPONENTS CXX)

# oneDNN's own CMake files are not used: those in Intel's wheels name paths that the wheels do not have.
function(pliant_check_onednn_headers result folder)
  file(STRINGS ${folder}/oneapi/dnnl/dnnl_version.h lines REGEX "#define DNNL_VERSION_(MAJOR|MINOR)")
  string(REGEX REPLACE ".*MAJOR +([0-9]+).*MINOR +([0-9]+).*" "\\1.\\2" version "${lines}")
  if(version VERSION_GREATER_EQUAL 3.1)
    set(${result} TRUE PARENT_SCOPE)
  else()
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

find_path(onednn_headers oneapi/dnnl/dnnl_version.h NO_CACHE)
if(onednn_headers)
  pliant_check_onednn_headers(onednn_is_recent ${onednn_headers})
endif()
if(onednn_is_recent)
  find_library(onednn_library dnnl HINTS ${onednn_headers}/../lib NO_CACHE)
else()
  set(onednn_headers ${PLIANT_DEPS_DIR}/onednn/include)
  find_library(onednn_library NAMES dnnl libdnnl.so.3 PATHS ${PLIANT_DEPS_DIR}/onednn/lib NO_DEFAULT_PATH NO_CACHE)
endif()

set(missing)
if(NOT hwy_FOUND)
  list(APPEND missing "Highway (libhwy-dev)")
endif()
if(NOT OpenMP_CXX_FOUND)
  list(APPEND missing "OpenMP")
endif()
if(NOT onednn_library OR NOT EXISTS ${onednn_headers}/oneapi/dnnl/dnnl.hpp)
  list(APPEND missing "oneDNN 3.1 or later")
endif()
if(missing)
  list(JOIN missing ", " missing)
  message(WARNING "The CPU back end is left out. Not found: ${missing}. scripts/setup installs them.")
  return()
endif()

pliant_sources(sources backends/cpu)
add_library(pliant_cpu MODULE ${sources})
pliant_precompile(pliant_cpu)
target_include_directories(pliant_cpu SYSTEM PRIVATE ${onednn_headers})
target_link_libraries(pliant_cpu PRIVATE pliant hwy::hwy OpenMP::OpenMP_CXX ${onednn_library})
# Kernels keep arrays of vectors, which needs a width known at compile time. On x86 this leaves AVX-512, AVX2 and
# plain C++; on Arm, NEON and plain C++.
target_compile_definitions(pliant_cpu PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV)")
target_compile_options(pliant_cpu PRIVATE -fno-math-errno)
# Highway's NEON target includes the crypto extension, and GCC will not inline its vectors' constructors into code
# without it. No kernel uses those instructions.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64" AND NOT CMAKE_CXX_FLAGS MATCHES "-m(arch|cpu)=")
  target_compile_options(pliant_cpu PRIVATE -march=armv8-a+crypto)
endif()
# OpenMP's threads outlive a back end, so its code must stay loaded.
target_link_options(pliant_cpu PRIVATE LINKER:-z,nodelete)
