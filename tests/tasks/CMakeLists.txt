pliant_add_tests(tasks)
target_link_libraries(tasks_tests PRIVATE PkgConfig::FORMATS)
