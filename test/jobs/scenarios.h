#pragma once

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <thread>

inline constexpr size_t kMiB = 1 << 20;

// Runs the scenario that the first argument names.
inline int run_scenario(int argc, char** argv, const std::map<std::string, void (*)()>& scenarios) {
  const auto chosen = argc < 2 ? scenarios.end() : scenarios.find(argv[1]);
  if (chosen == scenarios.end()) return 64;
  chosen->second();
  return 0;
}

inline void require(bool condition, const char* what) {
  if (condition) return;
  std::printf("failed: %s\n", what);
  std::exit(1);
}

inline void* filled(void* block, size_t size) {
  require(block != nullptr, "allocation");
  return std::memset(block, 1, size);
}

inline void sleep_ms(int milliseconds) {
  std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
}
