#include "alert/ranks.h"

#include <cstdint>

#include "base/text.h"

namespace memvigil {

std::string describe_ranks(const std::set<int>& ranks) {
  constexpr size_t kMaxLength = 60;
  std::string list;
  for (auto next = ranks.begin(); next != ranks.end();) {
    if (list.size() > kMaxLength) return cat("ranks ", list, ", ... (", ranks.size(), " in all)");
    const int first = *next;
    int last = first;
    while (++next != ranks.end() && *next == int64_t{last} + 1) last = *next;
    list += cat(list.empty() ? "" : ", ", first, last > first ? cat('-', last) : "");
  }
  return cat(ranks.size() == 1 ? "rank " : "ranks ", list);
}

}  // namespace memvigil
