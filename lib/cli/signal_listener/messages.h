#pragma once

// What GroupListener sends to its process, each as an int. The first is the job's pid. After that a positive
// one asks about that signal, and is answered with its sender's pid, or kNoSender.
namespace memvigil {

inline constexpr int kNoSender = -1;
inline constexpr int kStopsWithJob = -1;
inline constexpr int kGoesOn = -2;

}  // namespace memvigil
