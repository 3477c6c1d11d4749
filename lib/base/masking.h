#pragma once

#include <span>
#include <string>
#include <string_view>

namespace memvigil {

// A command as one line of bounded length, with *** for each value that is named like a credential and for
// the user and password of each URL. No command is stored or shown in any other form.
std::string masked_command(std::span<const std::string> words);

// A line of source code without its comment, and with *** for each literal that is given to such a name or
// looks generated, as a key does.
std::string masked_source(std::string_view line, std::string_view comment_sign);

}  // namespace memvigil
