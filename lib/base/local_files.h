#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace memvigil {

// Tells which paths exist, and cannot hang: it opens none of them, and enters no mount that has a server.
class LocalFiles {
 public:
  // Relative paths start at `directory`, which is absolute and has no links.
  explicit LocalFiles(std::string directory);

  // Of the longest start of the path that ends with a name and is seen to exist.
  size_t existing_size(std::string_view path) const;

 private:
  bool may_hang(const std::string& path) const;
  std::optional<std::string> follow(std::string from, std::string_view path, size_t& existing,
                                    int& links) const;

  std::string directory_;
  std::vector<std::string> served_mounts_;
};

}  // namespace memvigil
