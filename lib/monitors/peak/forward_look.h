#pragma once

namespace memvigil {

// Has the interpreter call the PyTorch hooks between two bytecodes, so that they can see the model and its
// inputs. A hook on every forward pass would cost each step, and show in compiled graphs.
// It may be called within an allocation, and does nothing unless this is Python's main thread.
void ask_for_forward_look();

}  // namespace memvigil
