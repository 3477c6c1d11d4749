// A static initialiser that takes text for a length, as happens across mismatched C++ ABIs.
#include <cstddef>

namespace tokenizer {

volatile size_t vocabulary_bytes = 500236124160;

[[gnu::noinline]] char* load_vocabulary() {
  char* table = new char[vocabulary_bytes];  // BLAME
  table[0] = 0;
  return table;
}

char* vocabulary = load_vocabulary();

}  // namespace tokenizer
