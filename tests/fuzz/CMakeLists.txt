# scripts/fuzz builds this, with clang. Other builds only list its files, for clang-tidy.
if(NOT TARGET pliant_serve)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(pliant_fuzz EXCLUDE_FROM_ALL ${sources})
if(NOT GRPC_FOUND OR NOT PLIANT_GRPC)
  target_sources(pliant_fuzz PRIVATE ${PROJECT_SOURCE_DIR}/src/serve/grpc/inference_messages.cpp)
endif()
target_include_directories(pliant_fuzz PRIVATE ..)
target_link_libraries(pliant_fuzz PRIVATE pliant_serve)
target_link_options(pliant_fuzz PRIVATE -fsanitize=fuzzer)
