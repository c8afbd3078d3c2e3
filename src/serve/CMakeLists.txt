# pliant-server: the program behind `pliant serve` and `pliant label`.
option(PLIANT_SERVER "Build the server if Boost's headers are found" ON)
option(PLIANT_GRPC "Give the server gRPC if it is found" ON)

find_package(Boost 1.81 CONFIG QUIET)
if(NOT PLIANT_SERVER OR NOT Boost_FOUND)
  message(WARNING "The server is left out, and with it `pliant serve` and `pliant label`. It needs Boost 1.81 or later.")
  return()
endif()
find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)

pliant_sources(sources serve)
list(FILTER sources EXCLUDE REGEX "/src/serve/grpc/")
add_library(pliant_serve STATIC ${sources})
pliant_precompile(pliant_serve)
target_compile_definitions(pliant_serve PRIVATE PLIANT_VERSION="${PROJECT_VERSION}")
target_include_directories(pliant_serve SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
target_link_libraries(pliant_serve PUBLIC pliant nlohmann_json::nlohmann_json Threads::Threads
                      PRIVATE Boost::headers ZLIB::ZLIB ${CMAKE_DL_LIBS})
# These make small documents, now and then, and optimising nlohmann/json takes most of their compile time.
set_source_files_properties(http/openapi.cpp kserve/documents.cpp kserve/http_routes.cpp kserve/schemas.cpp
                            grpc/methods.cpp tasks/arguments.cpp PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)

# Messages are read and written with protozero, so neither protoc nor libprotobuf is needed.
pkg_check_modules(GRPC QUIET IMPORTED_TARGET grpc++)
if(PLIANT_GRPC AND GRPC_FOUND)
  target_sources(pliant_serve PRIVATE grpc/inference_messages.cpp grpc/methods.cpp grpc/server.cpp)
  target_link_libraries(pliant_serve PRIVATE PkgConfig::GRPC)
else()
  message(WARNING "The server is built without gRPC, and will speak HTTP alone. It needs libgrpc++ and its headers.")
  target_sources(pliant_serve PRIVATE grpc/absent.cpp)
endif()

include(label/page.cmake)
target_link_libraries(pliant_serve PRIVATE $<LINK_ONLY:PkgConfig::FORMATS>)  # nettle, for base64

# It reads its command line with the very objects that `pliant` does.
set(shared_with_cli "main|command|parser|options|number_lists|overwriting|serve|label")
pliant_sources(sources cli/server)
add_executable(pliant_server ${sources} "$<FILTER:$<TARGET_OBJECTS:pliant_cli>,INCLUDE,/(${shared_with_cli})\\.cpp\\.o$>")
set_target_properties(pliant_server PROPERTIES OUTPUT_NAME pliant-server)
target_link_libraries(pliant_server PRIVATE pliant_serve)
add_dependencies(pliant_server pliant_cli)
