set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

# Programs find libpliant, and libpliant its back ends, wherever the build folder is moved.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_LINK_DEPENDS_NO_SHARED ON)

# Designated initialisers may leave fields at their defaults. GCC 12 reports overlaps inside std::string that are not
# there (GCC bug 105329).
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -fno-semantic-interposition
                    -fvisibility-inlines-hidden $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>
                    $<$<BOOL:${PLIANT_WERROR}>:-Werror>)

find_program(PLIANT_CCACHE ccache)
if(PLIANT_CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_SLOPPINESS=pch_defines,time_macros ${PLIANT_CCACHE})
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-fpch-preprocess>)
endif()

# Parsing the standard library takes about 40% of a file's compile time. Files still include what they use, and
# scripts/tidy.py reads them without this header.
function(pliant_precompile target)
  target_precompile_headers(${target} PRIVATE <algorithm> <array> <chrono> <cmath> <filesystem> <functional> <map>
                            <memory> <mutex> <numeric> <optional> <set> <span> <string> <unordered_map>
                            <unordered_set> <variant> <vector> <fmt/format.h> ${ARGN})
endfunction()

include(CheckLinkerFlag)
check_linker_flag(CXX -fuse-ld=mold PLIANT_HAS_MOLD)
if(PLIANT_HAS_MOLD)
  add_link_options(-fuse-ld=mold)
endif()
