if(NOT PLIANT_CUDA)
  return()
endif()

# Only headers are needed, from a toolkit or from NVIDIA's wheels. The libraries are opened at run time.
file(GLOB wheel_headers ${PLIANT_DEPS_DIR}/nvidia/*/include ${PLIANT_DEPS_DIR}/*/nvidia/*/include)
set(header_folders "")
foreach(header cuda.h nvrtc.h cublasLt.h cudnn.h crt/host_defines.h)
  string(MAKE_C_IDENTIFIER "PLIANT_FOLDER_OF_${header}" folder)
  find_path(${folder} ${header} HINTS ${CUDAToolkit_ROOT} ENV CUDA_HOME ENV CUDA_PATH ${wheel_headers}
            PATHS /usr/local/cuda PATH_SUFFIXES include)
  if(NOT ${folder})
    message(STATUS "No CUDA back end: ${header} was not found")
    return()
  endif()
  list(APPEND header_folders ${${folder}})
endforeach()

file(STRINGS ${PLIANT_FOLDER_OF_cuda_h}/cuda.h version REGEX "^#define CUDA_VERSION ")
string(REGEX MATCH "[0-9]+" version "${version}")
if(version LESS 12030)
  message(STATUS "No CUDA back end: it needs the headers of CUDA 12.3 or later")
  return()
endif()

file(GLOB kernels CONFIGURE_DEPENDS kernels/*.cuh)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp)
add_custom_command(OUTPUT ${embedded} DEPENDS ${kernels} embed.cmake
                   COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}/kernels -DOUTPUT=${embedded} -P
                           ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake)

pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)

# A shared library, not a CMake module, so that tests can link to it.
pliant_sources(sources backends/cuda)
add_library(pliant_cuda SHARED ${sources} ${embedded})
pliant_precompile(pliant_cuda)
target_include_directories(pliant_cuda SYSTEM PUBLIC ${header_folders})
target_link_libraries(pliant_cuda PUBLIC pliant PRIVATE PkgConfig::XXHASH Threads::Threads ${CMAKE_DL_LIBS})
