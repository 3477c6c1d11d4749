#include "model/process.h"

#include "base/hash.h"
#include "base/text.h"

namespace memvigil {

std::string run_tag(std::string_view run_id) { return cat('-', hexadecimal(hash_text(run_id) >> 40)); }

}  // namespace memvigil
