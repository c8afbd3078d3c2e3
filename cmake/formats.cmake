# The libraries behind pliant's file formats.
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
pkg_check_modules(FORMATS REQUIRED IMPORTED_TARGET libzip)
target_include_directories(pliant SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
target_link_libraries(pliant PRIVATE PkgConfig::FORMATS)
