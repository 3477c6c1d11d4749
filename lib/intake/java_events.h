#pragma once

#include <cstdint>
#include <optional>

// Gets Java lines from a HotSpot JVM that was given no agent.
namespace memvigil {

// What to hand out in place of this JNI_CreateJavaVM.
void* watch_jvm_made_by(void* create) noexcept;

// The size to which the JVM may let its heap grow.
std::optional<int64_t> java_heap_limit();

}  // namespace memvigil
