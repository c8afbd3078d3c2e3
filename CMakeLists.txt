cmake_minimum_required(VERSION 3.22)
project(pliant VERSION 0.1.0 LANGUAGES CXX)

option(PLIANT_CPU "Build the CPU back end (needs oneDNN and Highway)" ON)
option(PLIANT_CUDA "Build the CUDA back end if CUDA's headers are found" ON)
option(PLIANT_PYTHON "Build the Python package if Python and nanobind are found" ON)
option(PLIANT_TESTS "Build the tests" ON)
option(PLIANT_WERROR "Treat warnings as errors" ON)
set(PLIANT_DEPS_DIR "${PROJECT_BINARY_DIR}/deps" CACHE PATH "Where scripts/setup unpacks wheels")

include(cmake/compiler.cmake)
if(SKBUILD)
  include(cmake/wheel.cmake)
endif()
find_package(fmt REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

# Every source file in the given folders of src/.
function(pliant_sources result)
  list(TRANSFORM ARGN REPLACE "(.+)" "${PROJECT_SOURCE_DIR}/src/\\1/*.cpp" OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

pliant_sources(sources base shape graph plan ops contract passes runtime stages backends/reference formats models api tasks interop)
list(FILTER sources EXCLUDE REGEX "/src/interop/(onnxruntime|triton)/[^/]+$")  # libraries of their own
add_library(pliant SHARED ${sources})
pliant_precompile(pliant)
target_include_directories(pliant PUBLIC include src)
target_link_libraries(pliant PUBLIC fmt::fmt PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
# Arm's compilers fuse a multiply and an add into one rounding. Sizes, resampling filters and the reference back end
# must round as they do on x86.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  target_compile_options(pliant PRIVATE -ffp-contract=off)
endif()
include(cmake/formats.cmake)
include(cmake/engine_file.cmake)

foreach(part backends/cpu backends/cuda cli serve)
  add_subdirectory(src/${part})
endforeach()
add_subdirectory(bench)
add_subdirectory(python)
include(cmake/install.cmake)

# Everything but the tests. A back end whose libraries are missing has no target.
add_custom_target(programs)
foreach(part pliant_cli pliant_server pliant_worker pliant_clicks pliant_soak pliant_cpu pliant_cuda pliant_python)
  if(TARGET ${part})
    add_dependencies(programs ${part})
  endif()
endforeach()

# The libraries that other programs load.
foreach(host onnxruntime triton)
  add_subdirectory(src/interop/${host})
  if(TARGET pliant_${host})
    add_dependencies(programs pliant_${host})
    set_target_properties(pliant_${host} PROPERTIES INSTALL_RPATH "$ORIGIN")
    install(TARGETS pliant_${host} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} OPTIONAL)
  endif()
endforeach()

if(PLIANT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
