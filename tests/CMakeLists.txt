find_package(GTest REQUIRED)

# Tests spend their time in the library, so they themselves are built for a quick compile.
add_compile_options(-O0)

file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${support})
pliant_precompile(test_support <gmock/gmock.h>)
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC pliant GTest::gmock GTest::gtest_main)

add_custom_target(unit_tests)

# Each folder of *_test.cpp files is one program. A folder that needs more than libpliant has its own CMakeLists.txt,
# which calls this.
function(pliant_add_tests area)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/${area}/*.cpp)
  add_executable(${area}_tests ${sources})
  target_link_libraries(${area}_tests PRIVATE test_support)
  target_precompile_headers(${area}_tests REUSE_FROM test_support)
  # A precompiled header serves only files with its own flags, and a program's default is -fPIE.
  set_target_properties(${area}_tests PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  target_compile_options(${area}_tests PRIVATE -fPIC)
  add_dependencies(unit_tests ${area}_tests)
  add_test(NAME ${area} COMMAND ${area}_tests --gtest_brief=1 WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endfunction()

file(GLOB tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.cpp)
list(TRANSFORM tests REPLACE "/.*" "" OUTPUT_VARIABLE areas)
list(REMOVE_DUPLICATES areas)
foreach(area ${areas})
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${area}/CMakeLists.txt)
    add_subdirectory(${area})
  else()
    pliant_add_tests(${area})
  endif()
endforeach()

add_subdirectory(fuzz)

# For python/test_plugins.py.
add_library(pliant_example_plugin MODULE ${PROJECT_SOURCE_DIR}/examples/plugin/my_operators.cpp)
target_link_libraries(pliant_example_plugin PRIVATE pliant)
add_dependencies(programs pliant_example_plugin)
