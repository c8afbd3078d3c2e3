add_executable(pliant_worker worker.cpp measures.cpp ${PROJECT_SOURCE_DIR}/src/cli/step_report.cpp ${PROJECT_SOURCE_DIR}/src/cli/timed_run.cpp)
target_link_libraries(pliant_worker PRIVATE pliant)

add_executable(pliant_clicks clicks.cpp)
target_link_libraries(pliant_clicks PRIVATE pliant)

add_executable(pliant_soak soak.cpp)
target_link_libraries(pliant_soak PRIVATE pliant Threads::Threads)
