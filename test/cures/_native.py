"""A C++ trainer whose steps run the given code."""

import os
import subprocess
import sys
from pathlib import Path

from _advice import CURED

# A sick one goes on until it has its advice.
MAIN = """
int main() {
  for (int turn = 0; turn < %d; ++turn) {
    step();
    usleep(10000);
    if (turn %% 50 == 0 && std::system("grep -qs '\\"cure\\":\\"' $MEMVIGIL_DIR/*.jsonl") == 0) break;
  }
}
"""


def run_program(source):
    headers = "".join(
        f"#include <{name}>\n" for name in ("unistd.h", "cstdlib", "cstring", "deque", "memory", "vector")
    )
    Path("trainer.cc").write_text(headers + source + MAIN % (300 if CURED else 3000))
    subprocess.run(["g++", "-g", "trainer.cc", "-o", "trainer"], check=True)
    sys.stdout.flush()
    os.execv("trainer", ["./trainer"])
