/* memvigil's C ABI. Every function may be called from any thread, but not from a signal handler.
 *
 * Structs start with their size and only ever grow at the end. Set `size` in one that you pass in;
 * in one that you receive, read no field that lies past `size`. */
#ifndef MEMVIGIL_MEMVIGIL_H_
#define MEMVIGIL_MEMVIGIL_H_

#include <stddef.h>
#include <stdint.h>

#define MEMVIGIL_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

typedef struct memvigil_snapshot_t {
  size_t size;
  int64_t step;
  double seconds;         /* since the process began */
  int64_t live_bytes;     /* host memory allocated and not freed, estimated from samples */
  int64_t resident_bytes; /* anonymous host memory in RAM, as the kernel counts it */
  int64_t shared_bytes;
  int64_t pinned_bytes;
  int64_t device_bytes;    /* summed over all devices */
  int64_t limit_bytes;     /* the tightest host limit */
  int64_t active_findings; /* notes do not count */
  int64_t interposed;      /* 1 if the process's malloc goes through memvigil */
} memvigil_snapshot_t;

/* Unknown text is NULL, an unknown step -1, an unknown line 0 and an unknown rate NaN.
 * The struct and its text last only for the call that receives them. */
typedef struct memvigil_finding_t {
  size_t size;
  const char* id;
  const char* kind;       /* leak, oversized, alloc_failed, oom_forecast or stall */
  const char* leak_class; /* heap, fragmentation, mapping, late_touch, copy_on_write, shared or cache */
  const char* domain;     /* host, shm, pinned or device:N; or descriptors or threads, with figures in json */
  int64_t active;         /* 0 once it has ended */
  int64_t step;           /* when it was first raised */
  double seconds;
  uint64_t bytes;
  double bytes_per_step;
  double bytes_per_second;
  const char* file;
  int64_t line;
  const char* function;
  const char* holder;
  const char* message;
  const char* json;     /* the whole finding, as in `memvigil report --json` */
  const char* severity; /* alert, or note for growth that calls for no action yet. Check `size` first */
  const char* source;   /* the text of the line */
  const char* library_package; /* the responsible call beneath that line */
  const char* library_version;
  const char* library_function;
} memvigil_finding_t;

typedef void (*memvigil_finding_fn)(const memvigil_finding_t* finding, void* context);

MEMVIGIL_API const char* memvigil_version(void);

/* Marks the end of a training step. From the first call on, framework hooks no longer count steps. */
MEMVIGIL_API void memvigil_step(void);

/* The same, for a job that numbers its own steps, as a resumed one does. */
MEMVIGIL_API void memvigil_step_at(int64_t step);

/* Says at which step the job will end, and how many steps make a pass over its data, counted from step 0.
 * Either is 0 if unknown. It holds until the job outruns it, or its step numbers go back. */
MEMVIGIL_API void memvigil_plan(int64_t last_step, int64_t steps_per_epoch);

/* Says that steps are about to begin, so that waiting for the first can be a stall. */
MEMVIGIL_API void memvigil_arm(void);

/* Says that training is over for now: no wait is a stall until the next step or memvigil_arm(). */
MEMVIGIL_API void memvigil_disarm(void);

/* Names what the process is doing, such as "eval". Phases nest. The name is copied. */
MEMVIGIL_API void memvigil_phase_begin(const char* name);
MEMVIGIL_API void memvigil_phase_end(void);

/* Fills the first `snapshot->size` bytes, and lowers `size` to what this version knows.
 * Returns 0, or an errno value: EINVAL for a bad argument, EAGAIN if memvigil is passive. */
MEMVIGIL_API int memvigil_snapshot(memvigil_snapshot_t* snapshot);

/* Judges every step so far, then calls `visit` (which may be NULL) on this thread with each finding,
 * ended ones too. Returns how many there are. */
MEMVIGIL_API size_t memvigil_findings(memvigil_finding_fn visit, void* context);

/* Calls `callback` on a thread of memvigil's when a finding is raised, and again when it ends.
 * A slow callback delays only other callbacks. Returns a handle above 0, or 0 on failure. */
MEMVIGIL_API int64_t memvigil_on_finding(memvigil_finding_fn callback, void* context);

/* Waits for a running call of that callback, unless made from within it. No later call is made. */
MEMVIGIL_API void memvigil_remove_callback(int64_t handle);

/* Judges every step so far, and waits up to `seconds` for alerts, callbacks and the run file.
 * Returns 0, or ETIMEDOUT. */
MEMVIGIL_API int memvigil_flush(double seconds);

#ifdef __cplusplus
}
#endif

#endif /* MEMVIGIL_MEMVIGIL_H_ */
