#pragma once

#include <cstddef>

// What the fake driver tells the other fakes and the tests. There are two GPUs of $FAKE_GPU_MIB each
// (default 1024). Another process holds $FAKE_NEIGHBOUR_MIB of the second. With $FAKE_UNIFIED, the process's
// host memory takes from the same room. Processes that name one file in $FAKE_GPU_SHARED
// share the GPUs.
extern "C" {

constexpr int kFakeGpus = 2;

size_t fakeCapacity();
size_t fakeNeighbourBytes(int gpu);

// The others that share it, and what each takes. Returns how many there are.
constexpr int kFakeSharers = 16;
int fakeSharers(int gpu, int* pids, size_t* bytes);

// While the device is held, as by a collective whose peer is missing, whatever waits for it spins.
void fakeHoldDevice(int is_held);

// All that this process takes of a GPU, contexts and idle pools included.
size_t fakeProcessBytes(int gpu);

// Managed memory takes room only while nothing else needs it.
size_t fakeResidentManagedBytes(int gpu);

// What the job asked for and still holds, on a device ordinal, or pinned for -1.
size_t fakeLiveBytes(int device);

// How many contexts were ever made, and how many calls would have spoilt a capture or came from a tracer.
int fakeContextsCreated();
int fakeViolations();

// A call with no parameters is the end of the context.
struct FakeCall {
  unsigned id;
  bool entering;
  const void* parameters;
  void* result;
  struct CUctx_st* context;
};
void fakeSetTracer(void (*tracer)(const FakeCall&));
int fakeDeviceOf(struct CUctx_st* context);
}
