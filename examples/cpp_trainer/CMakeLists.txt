cmake_minimum_required(VERSION 3.16)
project(trainer CXX)

find_package(memvigil REQUIRED)

add_executable(trainer trainer.cc)
target_compile_features(trainer PRIVATE cxx_std_17)
target_compile_options(trainer PRIVATE -g)  # gives findings a file and line
target_link_libraries(trainer PRIVATE memvigil::memvigil)
