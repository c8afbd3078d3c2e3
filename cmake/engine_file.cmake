# The header of an engine file is a FlatBuffer, and its checksums are xxHash's. Both libraries are used as headers alone.
find_program(FLATC flatc REQUIRED)
find_path(FLATBUFFERS_INCLUDE_DIR flatbuffers/flatbuffers.h REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

set(generated ${PROJECT_BINARY_DIR}/generated)
set(schema ${PROJECT_SOURCE_DIR}/src/formats/engine/header.fbs)
add_custom_command(OUTPUT ${generated}/formats/engine/header_generated.h DEPENDS ${schema}
                   COMMAND ${FLATC} --cpp --scoped-enums -o ${generated}/formats/engine ${schema} VERBATIM)
target_sources(pliant PRIVATE ${generated}/formats/engine/header_generated.h)

file(GLOB readers_and_writers ${PROJECT_SOURCE_DIR}/src/formats/engine/*.cpp)
set_source_files_properties(${readers_and_writers} PROPERTIES INCLUDE_DIRECTORIES ${generated})
target_include_directories(pliant SYSTEM PRIVATE ${FLATBUFFERS_INCLUDE_DIR} ${XXHASH_INCLUDE_DIR})
