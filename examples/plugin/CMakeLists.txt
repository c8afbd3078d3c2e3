cmake_minimum_required(VERSION 3.22)
project(my_operators LANGUAGES CXX)

find_package(pliant 0.1 REQUIRED)
add_library(my_operators MODULE my_operators.cpp)
target_link_libraries(my_operators PRIVATE pliant::pliant)
