# `cmake --install build --prefix DIR` installs the command, the library with its back ends, the public headers, and
# the files for find_package(pliant). The prefix may be moved afterwards.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

file(RELATIVE_PATH lib_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(pliant_cli PROPERTIES INSTALL_RPATH "$ORIGIN/${lib_from_bin}")
install(TARGETS pliant pliant_cli)
if(TARGET pliant_server)
  set_target_properties(pliant_server PROPERTIES INSTALL_RPATH "$ORIGIN/${lib_from_bin}")
  install(TARGETS pliant_server)
endif()
install(DIRECTORY include/pliant TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)

foreach(backend pliant_cpu pliant_cuda)
  if(TARGET ${backend})
    set_target_properties(${backend} PROPERTIES INSTALL_RPATH "$ORIGIN;$ORIGIN/pliant")
    install(TARGETS ${backend} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} OPTIONAL)
  endif()
endforeach()

# The oneDNN that scripts/setup unpacked lies in the build folder, so it goes along, where only pliant looks for it.
set(onednn ${PLIANT_DEPS_DIR}/onednn)
if(TARGET pliant_cpu AND EXISTS ${onednn}/lib/libdnnl.so.3)
  install(FILES ${onednn}/lib/libdnnl.so.3 DESTINATION ${CMAKE_INSTALL_LIBDIR}/pliant)
  install(DIRECTORY ${onednn}/share/doc/onednn TYPE DOC)
endif()

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/pliant)
configure_package_config_file(cmake/pliantConfig.cmake.in package/pliantConfig.cmake INSTALL_DESTINATION ${package}
                              PATH_VARS CMAKE_INSTALL_INCLUDEDIR CMAKE_INSTALL_LIBDIR)
write_basic_package_version_file(package/pliantConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION ${package})
