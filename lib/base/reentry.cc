#include "base/reentry.h"

namespace memvigil {
namespace {

__thread int heap_sparers __attribute__((tls_model("initial-exec"))) = 0;

}  // namespace

__thread bool inside_memvigil __attribute__((tls_model("initial-exec"))) = false;

HeapLeftAlone::HeapLeftAlone() { ++heap_sparers; }
HeapLeftAlone::~HeapLeftAlone() { --heap_sparers; }
bool HeapLeftAlone::is_wanted() { return heap_sparers > 0; }

}  // namespace memvigil
