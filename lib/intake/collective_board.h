#pragma once

#include <optional>
#include <string>

// Where the Python hooks leave what the Flight Recorder holds, and the gate by which they are asked for it.
namespace memvigil {

// From the first process group until the interpreter begins to exit. Closing waits for a reading under way.
void set_collectives_readable(bool is_readable);
bool are_collectives_readable();

// For the one thread that asks. The interpreter stays up until the second call.
bool begin_reading_collectives();
void end_reading_collectives();

void post_collectives(std::string json);
std::optional<std::string> take_collectives();

}  // namespace memvigil
