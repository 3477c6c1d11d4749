#pragma once

#include "model/finding.h"

// Earlier releases stored more of a job's text, so what is read back is masked again. That does not change
// text which is masked already.
namespace memvigil {

void mask_again(Frame& frame);
void mask_again(Finding& finding);  // apart from its frames

}  // namespace memvigil
