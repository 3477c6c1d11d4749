#pragma once

#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "model/site.h"

namespace memvigil {

// Empty text means unknown.
struct Package {
  std::string name;
  std::string version;
  std::string metadata_folder;            // of a Python distribution
  std::vector<std::string> dependencies;  // the names of others, normalised

  bool depends_on(const Package& other) const;
};

// Finds what installed a frame's code, from the files that an installer leaves beside it. Not thread-safe.
class PackageFinder {
 public:
  // Null for code that no one installed. It lasts as long as this object.
  const Package* package_of(const Frame& frame);

 private:
  const Package* find_distribution(const std::string& root, std::string_view path);
  const Package* add(Package package) { return &packages_.emplace_back(std::move(package)); }

  std::deque<Package> packages_;
  std::map<std::string, const Package*, std::less<>> by_place_;
};

}  // namespace memvigil
