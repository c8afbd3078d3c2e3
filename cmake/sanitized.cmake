# One build for the fuzzers and for the unit tests: clang's, with AddressSanitizer, UBSan and libFuzzer's counters.
# scripts/sanitized.sh gives this file as CMAKE_PROJECT_INCLUDE.

# Unoptimised code compiles several times sooner, and the standard library's own assertions stand in for checks in it.
set(unchecked ${CMAKE_CURRENT_LIST_DIR}/sanitized_ignored.txt)
add_compile_options(-O0 -gline-tables-only -fsanitize=address,undefined,float-cast-overflow,fuzzer-no-link
                    -fno-sanitize=vptr,function -fno-sanitize-recover=all -fsanitize-address-use-after-return=never
                    -fsanitize-ignorelist=${unchecked} -fsanitize-coverage-ignorelist=${unchecked}
                    -fpch-instantiate-templates "SHELL:-Xclang -fno-pch-timestamp" -Wno-deprecated-declarations)
add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_link_options(-fsanitize=address,undefined)

# Debian can hold LLVM's omp.h for only one release at a time. GCC's will do, with the library of any release.
execute_process(COMMAND g++ -print-file-name=include OUTPUT_VARIABLE gcc_headers OUTPUT_STRIP_TRAILING_WHITESPACE)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/openmp/omp.h
     CONTENT "#define __malloc__(deallocator)\n#include \"${gcc_headers}/omp.h\"\n#undef __malloc__\n")
set(OpenMP_CXX_FLAGS "-fopenmp -isystem${PROJECT_BINARY_DIR}/openmp" CACHE STRING "")
set(OpenMP_CXX_LIB_NAMES omp CACHE STRING "")
find_library(OpenMP_omp_LIBRARY libomp.so.5 REQUIRED)

# The inner loops of tests and of contracts would be a hundred times slower than usual, so these few are optimised.
set(inner_loops base/element contract/nearest contract/probe contract/rules contract/sampler contract/signature
                contract/variants plan/interpret plan/scalar shape/evaluate shape/parts shape/valid_set)
list(TRANSFORM inner_loops REPLACE "(.+)" "${PROJECT_SOURCE_DIR}/src/\\1.cpp")
set_source_files_properties(${inner_loops} PROPERTIES COMPILE_OPTIONS "-O2;-fno-sanitize-coverage=trace-cmp"
                            SKIP_PRECOMPILE_HEADERS ON)
