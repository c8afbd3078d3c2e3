if(NOT TARGET pliant_cpu)
  message(STATUS "The CPU back end's tests are left out with it")
  return()
endif()

pliant_add_tests(cpu)
add_dependencies(cpu_tests pliant_cpu)

# The kernels are compiled once for each width of vector. Run the narrower ones too.
foreach(vectors avx2 scalar)
  add_test(NAME cpu_${vectors} COMMAND cpu_tests --gtest_brief=1
           --gtest_output=xml:${PROJECT_BINARY_DIR}/test_reports/cpu_${vectors}_tests.xml)
  set_tests_properties(cpu_${vectors} PROPERTIES ENVIRONMENT PLIANT_CPU_VECTORS=${vectors})
endforeach()
