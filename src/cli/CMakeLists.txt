find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

pliant_sources(sources cli)
list(FILTER sources EXCLUDE REGEX "/src/cli/server/")
add_executable(pliant_cli ${sources})
pliant_precompile(pliant_cli <nlohmann/json.hpp>)
set_target_properties(pliant_cli PROPERTIES OUTPUT_NAME pliant)
target_compile_definitions(pliant_cli PRIVATE PLIANT_VERSION="${PROJECT_VERSION}")
target_link_libraries(pliant_cli PRIVATE pliant CLI11::CLI11 nlohmann_json::nlohmann_json)
# The work is done in the library, and optimising CLI11 and nlohmann/json takes most of a minute.
target_compile_options(pliant_cli PRIVATE -O0)
