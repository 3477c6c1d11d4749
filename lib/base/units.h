#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace memvigil {

inline constexpr int64_t kKiB = 1024;
inline constexpr int64_t kMiB = 1024 * kKiB;
inline constexpr int64_t kGiB = 1024 * kMiB;

// "4G", "4 GiB", "4gb", "1.5Gi", "4096". Every unit is a power of 1024, as in Docker and Slurm.
std::optional<int64_t> parse_bytes(std::string_view text);

// "5%" or "2.5 %", as a share of 1.
std::optional<double> parse_percentage(std::string_view text);

// "10", "10s", "500 ms", "2 min", "1h30m". A bare number is seconds.
std::optional<double> parse_seconds(std::string_view text);

std::string format_fixed(double value, int decimals);
std::string format_bytes(double bytes);      // "3.1 MiB", "198 MiB"
std::string format_seconds(double seconds);  // "4.2 s", "2 h 10 min"
std::string format_count(int64_t count);     // "4,900"

}  // namespace memvigil
