#!/bin/sh
# Fuzzes the log parsers, and the run-file reader with every report: run.sh [SECONDS_EACH]
set -eu
cd "$(dirname "$0")/../.."
build=build/fuzz
cmake -S . -B $build -G Ninja -DCMAKE_CXX_COMPILER=clang++ -DMEMVIGIL_FUZZ=ON -DCMAKE_BUILD_TYPE=Fuzz \
  -DCMAKE_CXX_FLAGS="-O1 -gline-tables-only -D_GLIBCXX_ASSERTIONS -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all"
cmake --build $build --parallel 2 --target fuzz_log fuzz_run_files
for pair in log:logs run_files:format1; do
  target=${pair%:*}
  mkdir -p "$build/corpus_$target"
  "$build/bin/fuzz_$target" -max_total_time="${1:-60}" -max_len=8192 -timeout=10 -artifact_prefix="$build/" \
    "$build/corpus_$target" "test/${pair#*:}"
done
