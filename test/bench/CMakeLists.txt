set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)

add_executable(scoreboard scoreboard.cc)
target_link_libraries(scoreboard PRIVATE simulation)

add_executable(churn workloads/churn.cc)
target_link_libraries(churn PRIVATE pthread)

add_library(forward_only SHARED forward_only.cc)
target_compile_options(forward_only PRIVATE -fno-plt)

add_library(countdown_only SHARED countdown_only.cc)
target_compile_options(countdown_only PRIVATE -fno-plt -fno-exceptions)
target_link_options(countdown_only PRIVATE LINKER:--as-needed)

find_path(VALGRIND_HEADERS valgrind/valgrind.h)
if(VALGRIND_HEADERS)
  add_library(counting SHARED counting.cc)
  # A C++ runtime in the preload would change how operator new is hooked.
  target_compile_options(counting PRIVATE -fno-exceptions -fno-threadsafe-statics)
  target_link_options(counting PRIVATE LINKER:--as-needed)
endif()

add_executable(linked_waits linked_waits.cc)
target_compile_options(linked_waits PRIVATE -fno-builtin)
target_link_libraries(linked_waits PRIVATE memvigil::memvigil)

add_executable(linked_long_run linked_long_run.cc)
target_compile_options(linked_long_run PRIVATE -fno-builtin)
target_link_libraries(linked_long_run PRIVATE memvigil::memvigil)
