#pragma once

#include <span>
#include <string>
#include <string_view>

#include "model/site.h"
#include "stack/python_frames.h"

// Tells the user's own code from packages, the standard library and system libraries.
namespace memvigil {

// How far a Python frame is the user's. In each trace, only the strongest claim counts.
enum class Claim : uint8_t {
  kNone,
  kStarted,  // in the package that was started, which may be a mere launcher, test runner or kernel
  kOwn,      // not installed, or listed by --mine
};

struct ClaimedFrame {
  Claim claim = Claim::kNone;
  size_t index = 0;
};

// Reads which package was started. Call it when the library loads, before the job can change its title.
void learn_python_program(std::span<char*> words, int pid);

Claim claim_on_installed(std::string_view path);  // as path_among_packages() gives it
Claim claim_on(const PythonTrace& trace, size_t index);
ClaimedFrame strongest_claim(const PythonTrace& trace);  // the innermost such

bool is_standard_library(std::string_view path);

// May look at the file system.
bool is_user_binary(const std::string& path);

// For a frame within a user's binary, which also holds code from others' headers.
bool is_user_function(const Frame& frame);

}  // namespace memvigil
