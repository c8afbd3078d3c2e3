# The libraries behind pliant's file formats. libcurl is opened on first use, so only its header is needed here.
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
find_path(CURL_INCLUDE_DIR curl/curl.h REQUIRED)
find_package(nlohmann_json REQUIRED)
pkg_check_modules(FORMATS REQUIRED IMPORTED_TARGET libzip nettle libjpeg libpng libwebp stb yaml-cpp)
target_include_directories(pliant SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR} ${CURL_INCLUDE_DIR})
target_link_libraries(pliant PRIVATE PkgConfig::FORMATS nlohmann_json::nlohmann_json)
