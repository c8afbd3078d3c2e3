cmake_minimum_required(VERSION 3.22)
project(pliant VERSION 0.1.0 LANGUAGES CXX)

option(PLIANT_CPU "Build the CPU back end (needs oneDNN and Highway)" ON)
option(PLIANT_CUDA "Build the CUDA back end if CUDA's headers are found" ON)
option(PLIANT_TESTS "Build the tests" ON)
option(PLIANT_WERROR "Treat warnings as errors" ON)
set(PLIANT_DEPS_DIR "${PROJECT_BINARY_DIR}/deps" CACHE PATH "Where scripts/setup unpacks wheels")

include(cmake/compiler.cmake)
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
add_library(pliant SHARED ${sources})
pliant_precompile(pliant)
target_include_directories(pliant PUBLIC include src)
target_link_libraries(pliant PUBLIC fmt::fmt PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
include(cmake/formats.cmake OPTIONAL)
include(cmake/engine_file.cmake)

foreach(part backends/cpu backends/cuda cli)
  if(EXISTS ${PROJECT_SOURCE_DIR}/src/${part}/CMakeLists.txt)
    add_subdirectory(src/${part})
  endif()
endforeach()
add_subdirectory(bench)
include(cmake/install.cmake)

# Everything but the tests. A back end whose libraries are missing has no target.
add_custom_target(programs)
foreach(part pliant_cli pliant_worker pliant_clicks pliant_cpu pliant_cuda)
  if(TARGET ${part})
    add_dependencies(programs ${part})
  endif()
endforeach()

if(PLIANT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
