#pragma once

#include <optional>
#include <string>
#include <string_view>

// Source that is in no file, such as a notebook's cell. Any thread may ask.
namespace memvigil {

inline constexpr std::string_view kCellPrefix = "cell ";

// `path` is the name that its code was compiled under. The oldest are forgotten when there is too much.
void name_source(std::string path, std::string label, std::string_view text);

// The path itself, if it has no label.
std::string label_of_source(const std::string& path);
std::optional<std::string> text_of_source(std::string_view label);

}  // namespace memvigil
