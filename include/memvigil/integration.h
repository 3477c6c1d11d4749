/* The part of the C ABI that language bindings and framework hooks use. Trainers need only memvigil.h. */
#ifndef MEMVIGIL_INTEGRATION_H_
#define MEMVIGIL_INTEGRATION_H_

#include "memvigil/memvigil.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Marks the end of a step on behalf of `source`, such as "torch". A negative `step` means the next one.
 * The source "api" acts as memvigil_step(), and silences all others.
 * Returns a number that changes whenever a finding is raised or ends. Never blocks for long. */
MEMVIGIL_API uint64_t memvigil_source_step(const char* source, int64_t step);

/* The same for the hook on libtorch's optimizers, which yields to every other source. */
MEMVIGIL_API void memvigil_libtorch_step(void);

/* How many steps this process has taken. Unlike their numbers, it never leaps or goes back. */
MEMVIGIL_API int64_t memvigil_steps_taken(void);

/* Says that what a hook has numbered so far were only parts of a step, so its next number does not count on.
 */
MEMVIGIL_API void memvigil_retract_steps(void);

/* Gives what hooks know of the job's length, in place of what they gave before. memvigil_plan() comes first.
 * Steps are counted as by memvigil_steps_taken(): the job's last, those before this pass over the training
 * data, and the last of that pass. A negative is unknown. The last step counts only if no loop leads to the
 * caller. With `is_bare_loop`, the pass counts only if one does. */
MEMVIGIL_API void memvigil_source_plan(int64_t last_step, int64_t epoch_start, int64_t epoch_end,
                                       int64_t epochs_ended, int is_bare_loop);

/* Says that a step hook is in place. Until its first step, growth is more likely loading than a leak. */
MEMVIGIL_API void memvigil_expect_steps(void);

/* Says that steps are likely to begin. Unlike after memvigil_arm(), the caller may go on to other things,
 * and idle there. */
MEMVIGIL_API void memvigil_source_arm(void);

/* Gives this process's place among those that train together. It overrides the variable RANK. */
MEMVIGIL_API void memvigil_set_rank(int rank, int world_size);

/* Says whether another thread may take the GIL and call sys._memvigil_collectives(). Call it with 0, and
 * without the GIL, before the interpreter ends. */
MEMVIGIL_API void memvigil_offer_collectives(int are_readable);

/* What that function has read: an array of logs, as in a run file's "standstill". */
MEMVIGIL_API void memvigil_post_collectives(const char* json);

/* Says that the job has imported a module that is known to cause stalls, such as "torch_xla". */
MEMVIGIL_API void memvigil_note_import(const char* module);

/* Prints "memvigil: TEXT" and a line end to whoever started the job, as alerts are. It may wait a moment. */
MEMVIGIL_API void memvigil_say(const char* text);

/* Says that a person reads this process's present stderr, as in a notebook. Alerts go there from now on. */
MEMVIGIL_API void memvigil_adopt_stderr(void);

/* Says that this process loads data for its parent, as the worker with that number. */
MEMVIGIL_API void memvigil_set_loader_worker(int number);

/* Gives the bytes that the model takes in `domain`, such as "host" or "device:0". Gradients and optimizer
 * state are counted as they will be once all exist. `optimizer` is a name, or NULL. Returns 0, or EINVAL. */
MEMVIGIL_API int memvigil_set_model(const char* domain, int64_t weights, int64_t gradients,
                                    int64_t optimizer_state, int64_t optimizer_state_present,
                                    const char* optimizer);

/* Tells of a forward pass that is under way, as the "pass" of a peak in a run file. */
MEMVIGIL_API void memvigil_note_forward(const char* json);

/* For memvigil's own Python package, on a thread that holds the GIL: a new reference to the module through
 * which it hooks and searches. NULL, with no exception set, if this interpreter cannot be read. */
MEMVIGIL_API void* memvigil_native_module(void);

/* Gives the number and the text of a notebook's cell, whose code was compiled under the name `path`. */
MEMVIGIL_API void memvigil_name_cell(const char* path, int64_t number, const char* text);

/* Gives the bytes of an allocator on a device that no hook sees into, such as "JAX". `reserved` and `limit`
 * are 0 if unknown. Returns 0, or EINVAL. */
MEMVIGIL_API int memvigil_set_pool(const char* allocator, int64_t device, int64_t live, int64_t reserved,
                                   int64_t limit);

/* After that, gives the most that such an allocator has ever had in use. Returns 0, or EINVAL. */
MEMVIGIL_API int memvigil_set_pool_peak(int64_t device, int64_t peak);

/* Says that such an allocator could not meet a request, made at that place. Returns 0, or EINVAL. */
MEMVIGIL_API int memvigil_pool_exhausted(int64_t device, uint64_t requested, const char* file, int line,
                                         const char* function);

/* 1 if the user has asked for a checkpoint and a stop before memory runs out. */
MEMVIGIL_API int memvigil_wants_checkpoint(void);

/* 1 if the user has asked for figures and alerts in the trainer's loggers. */
MEMVIGIL_API int memvigil_logs_to_trainer(void);

/* The seconds after which a callback counts as hung. */
MEMVIGIL_API double memvigil_action_timeout(void);

/* How many more steps fit before a limit is near, with `reserve_bytes` of host memory still to spare.
 * -1 while no forecast is active. Never blocks for long. */
MEMVIGIL_API int64_t memvigil_steps_of_room(int64_t reserve_bytes);

/* Calls `receive` once, on this thread, with JSON text. Returns 0, or an errno value. Topics:
 *   "snapshot"  the run file's progress record, with "active_findings", "interposed", "plan", "peak" and
 * "peaks" "history"   an array of its points "findings"  an array of findings "verdict"   the same, judged as
 * at exit, when less growth suffices for a leak */
MEMVIGIL_API int memvigil_query(const char* topic, void (*receive)(const char* json, void* context),
                                void* context);

#ifdef __cplusplus
}
#endif

#endif /* MEMVIGIL_INTEGRATION_H_ */
