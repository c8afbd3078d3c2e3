if(NOT TARGET pliant_serve)
  message(STATUS "The server's tests are left out with it")
  return()
endif()

pliant_add_tests(serve)
target_link_libraries(serve_tests PRIVATE pliant_serve)

# The batcher and the model store under ThreadSanitizer, for scripts/test --full.
set(sources batching/batcher.cpp batching/rows.cpp models/store.cpp status.cpp)
list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/src/serve/)
add_executable(serve_tsan_tests EXCLUDE_FROM_ALL batcher_test.cpp store_test.cpp ${sources})
target_compile_options(serve_tsan_tests PRIVATE -fsanitize=thread -g1)
target_link_options(serve_tsan_tests PRIVATE -fsanitize=thread)
target_link_libraries(serve_tsan_tests PRIVATE pliant GTest::gmock GTest::gtest_main)
set_target_properties(serve_tsan_tests PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
