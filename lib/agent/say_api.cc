// How the bindings speak to the user.
#include "alert/log.h"
#include "alert/starter.h"
#include "base/text.h"
#include "memvigil/integration.h"
#include "runtime/process_state.h"
#include "runtime/scoped_signal_block.h"

extern "C" {

void memvigil_say(const char* text) {
  if (text == nullptr) return;
  memvigil::guarded([&] {
    const memvigil::ScopedSignalBlock signals_blocked;
    memvigil::write_log(memvigil::cat("memvigil: ", text, '\n'));
  });
}

void memvigil_adopt_stderr() { memvigil::guarded(memvigil::adopt_stderr); }
}
