if(NOT TARGET pliant_cpu)
  message(STATUS "The tests of failed allocations are left out with the CPU back end")
  return()
endif()

pliant_add_tests(faults)
add_dependencies(faults_tests pliant_cpu)
