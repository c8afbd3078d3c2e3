# What differs when scikit-build-core builds a wheel. The package is an installation of pliant, with bin/ and lib/.
set(CMAKE_INSTALL_LIBDIR lib)

# pip builds in a new folder each time, which ccache should see through.
if(PLIANT_CCACHE)
  list(INSERT CMAKE_CXX_COMPILER_LAUNCHER 1 CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1)
endif()

# pip has put nanobind and Intel's oneDNN in a passing environment. They go where scripts/setup would unpack them.
if(NOT EXISTS ${PLIANT_DEPS_DIR}/nanobind)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE folder
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  get_filename_component(folder ${folder} DIRECTORY)
  file(COPY ${folder} DESTINATION ${PLIANT_DEPS_DIR})
endif()
if(NOT EXISTS ${PLIANT_DEPS_DIR}/onednn)
  execute_process(COMMAND ${Python_EXECUTABLE} -c [[
from importlib.metadata import files
print(next(file for file in files("onednn-cpu-gomp") if file.name == "libdnnl.so.3").locate().resolve().parents[1])
]] OUTPUT_VARIABLE prefix OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(prefix)
    file(COPY ${prefix}/include/oneapi DESTINATION ${PLIANT_DEPS_DIR}/onednn/include)
    file(COPY ${prefix}/lib/libdnnl.so.3 DESTINATION ${PLIANT_DEPS_DIR}/onednn/lib)
    file(COPY ${prefix}/share/doc/onednn DESTINATION ${PLIANT_DEPS_DIR}/onednn/share/doc)
  endif()
endif()

# OpenMP goes along under its own name, so that a process has one copy: PyTorch's or this, whichever is loaded first.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libgomp.so.1 OUTPUT_VARIABLE openmp
                OUTPUT_STRIP_TRAILING_WHITESPACE)
if(IS_ABSOLUTE "${openmp}")
  file(REAL_PATH ${openmp} openmp)
  install(FILES ${openmp} DESTINATION lib/pliant RENAME libgomp.so.1)
endif()
