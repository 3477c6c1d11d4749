#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

// Which threads are inside a call of CUDA's that may wait for the device. The watch thread reads the marks.
namespace memvigil {

struct DeviceCallMark {
  int tid = 0;
  uint32_t begun = 0;  // how many such calls the thread has begun. It wraps
  bool is_inside = false;

  bool operator==(const DeviceCallMark&) const = default;
};

// Calls nest, since the runtime calls the driver. These take no lock, and write only the thread's own mark.
void enter_device_call() noexcept;
void leave_device_call() noexcept;

// Of each thread that has made one.
std::vector<DeviceCallMark> read_device_call_marks();

}  // namespace memvigil
