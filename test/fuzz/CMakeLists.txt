# Needs clang. test/fuzz/run.sh builds and runs both.
foreach(target log run_files)
  add_executable(fuzz_${target} fuzzer.cc)
  target_compile_definitions(fuzz_${target} PRIVATE FUZZ_TARGET=check_${target})
  target_link_libraries(fuzz_${target} PRIVATE room_report)
  target_link_options(fuzz_${target} PRIVATE -fsanitize=fuzzer)
endforeach()
