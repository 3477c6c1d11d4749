#pragma once

#include <string>
#include <vector>

namespace memvigil {

// What a Python process was started to run.
struct PythonProgram {
  std::vector<std::string> packages;  // named by -m, or by a console script
  std::string launcher;               // the base name of a file that only starts them
  int pid = 0;                        // of the process whose command line named them
};

// From the command line. A worker that multiprocessing has spawned goes by its parent's.
PythonProgram read_python_program(const std::vector<std::string>& words, int pid);

}  // namespace memvigil
