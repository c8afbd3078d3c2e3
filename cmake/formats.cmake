# The libraries behind pliant's file formats.
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
target_include_directories(pliant SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
