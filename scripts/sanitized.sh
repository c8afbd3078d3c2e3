# The build that scripts/fuzz and scripts/test --full share. They source this file after common.sh.
sanitized=$root/build/sanitized

# One allocation that is too large fails as it would without the sanitizer, and pliant reports it.
export ASAN_OPTIONS=allocator_may_return_null=1:malloc_context_size=8 UBSAN_OPTIONS=print_stacktrace=1

# build_sanitized TARGET...
build_sanitized() {
  need_packages clang-22 libclang-rt-22-dev libomp5 llvm
  ASAN_SYMBOLIZER_PATH=$(command -v llvm-symbolizer)
  export ASAN_SYMBOLIZER_PATH
  say "Building $* with sanitizers"
  [[ -f $sanitized/build.ninja ]] ||
    cmake -S . -B "$sanitized" -G Ninja --log-level=ERROR -DCMAKE_CXX_COMPILER=clang++-22 -DCMAKE_BUILD_TYPE=Sanitized \
      -DCMAKE_PROJECT_INCLUDE="$root/cmake/sanitized.cmake" -DPLIANT_DEPS_DIR="$deps" -DPLIANT_WERROR=OFF \
      -DPLIANT_CUDA=OFF -DPLIANT_PYTHON=OFF -DPLIANT_GRPC=OFF
  cmake --build "$sanitized" --parallel "$jobs" --target "$@"
}
