#pragma once

#include <span>
#include <string>
#include <string_view>

// Of a job's text, only what is known to be harmless is stored or shown: names, numbers, known words and the
// paths of files. Each other value becomes ***.
namespace memvigil {

// A command that is to be run, as one line of bounded length.
std::string masked_command(std::span<const std::string> words);

// The words that the kernel shows for a process, which may have put a title in their place.
std::string masked_command_of(int pid, std::span<const std::string> words);

// The short name of a process or of one of its threads, which may be the start of a title too.
std::string masked_process_name(int pid, std::string_view name);

// A command whose words were joined with blanks.
std::string masked_command_line(std::string_view line);

// Code without its comments. It must begin outside any string or comment.
std::string masked_source(std::string_view code, std::string_view comment_sign);
// Its last line, trimmed. The lines before tell whether that begins within a string or a comment.
std::string masked_line(std::string_view code, std::string_view comment_sign);
std::string_view comment_sign_of(std::string_view path);

// A line of a log, or any other free text.
std::string masked_text(std::string_view text);

// Our own words about a holder, with [<str>] for each key in them that is not known.
std::string masked_keys(std::string_view text);

}  // namespace memvigil
