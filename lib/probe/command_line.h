#pragma once

#include <span>
#include <string>

namespace memvigil {

// A command as one line of bounded length, with *** for each value that is named like a credential and for
// the user and password of each URL. No command is stored or shown in any other form.
std::string masked_command(std::span<const std::string> words);

}  // namespace memvigil
