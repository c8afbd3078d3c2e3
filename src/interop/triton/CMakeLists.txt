# The Triton backend. Its calls into Triton stay undefined until the server loads it.
find_package(nlohmann_json REQUIRED)
pliant_sources(sources interop/triton)
add_library(pliant_triton MODULE ${sources})
set_target_properties(pliant_triton PROPERTIES OUTPUT_NAME triton_pliant)
target_link_libraries(pliant_triton PRIVATE pliant nlohmann_json::nlohmann_json)
# The back ends stay loaded for good, and so must the library that they were opened from.
target_link_options(pliant_triton PRIVATE LINKER:-z,nodelete)
# It is read once for each model, and optimising nlohmann/json is slow.
set_source_files_properties(config.cpp PROPERTIES COMPILE_OPTIONS -O0)
