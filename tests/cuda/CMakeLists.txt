if(TARGET pliant_cuda)
  pliant_add_tests(cuda)
  target_link_libraries(cuda_tests PRIVATE pliant_cuda)
endif()
