# The labelling page is compiled into the server.
file(GLOB page_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/web/*)
set(embed_page ${CMAKE_CURRENT_LIST_DIR}/embed_page.cmake)
set(embedded_page ${CMAKE_CURRENT_BINARY_DIR}/page_files.cpp)
add_custom_command(OUTPUT ${embedded_page} DEPENDS ${page_files} ${embed_page} VERBATIM
                   COMMAND ${CMAKE_COMMAND} -DFOLDER=${PROJECT_SOURCE_DIR}/web -DOUTPUT=${embedded_page} -P ${embed_page})
target_sources(pliant_serve PRIVATE ${embedded_page})
