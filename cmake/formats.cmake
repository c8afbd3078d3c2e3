# The libraries behind pliant's file formats. libcurl is opened on first use, so only its header is needed here.
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
find_path(CURL_INCLUDE_DIR curl/curl.h REQUIRED)
# Not through pkg-config, whose flags for it are those for building the library itself.
find_path(UTF8PROC_INCLUDE_DIR utf8proc.h REQUIRED)
find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)
find_package(nlohmann_json REQUIRED)
pkg_check_modules(FORMATS REQUIRED IMPORTED_TARGET libzip nettle libjpeg libpng libwebp stb yaml-cpp)
target_include_directories(pliant SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR} ${CURL_INCLUDE_DIR} ${UTF8PROC_INCLUDE_DIR})
target_link_libraries(pliant PRIVATE PkgConfig::FORMATS ${UTF8PROC_LIBRARY} nlohmann_json::nlohmann_json)
