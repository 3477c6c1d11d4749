#pragma once

#include <set>
#include <string>

namespace memvigil {

// "rank 3", "ranks 0-5, 7". A long list is cut short, and ends with its length.
std::string describe_ranks(const std::set<int>& ranks);

}  // namespace memvigil
