#include "base/reentry.h"

namespace memvigil {

__thread bool inside_memvigil __attribute__((tls_model("initial-exec"))) = false;

}  // namespace memvigil
