#pragma once

#include <string>
#include <vector>

#include "model/process.h"

namespace memvigil {

// "optimizer state"
std::string_view describe_role(MemoryRole role);

// "peak of host memory, in the forward pass of step 1"
std::string describe_peak_heading(const Peak& peak);

// "inputs of 8 × 512; a batch of 21 would fit". Empty unless the step was finished.
std::string describe_room_for_batch(const Peak& peak);

// What follows a part's size: "activations, most in Linear (1.2 GiB)", "data at train.py:17".
std::string describe_part(const Peak& peak, const PeakPart& part);

// Likewise, for the request that failed.
std::string describe_refused(const Peak& peak);

void blame_largest_part(Finding& finding, const Peak& peak);

// Makes it a finding of the class does_not_fit, with the peak's parts and a cure.
void word_does_not_fit(Finding& finding, const Peak& peak);

// For a model whose gradients and optimizer state are yet to come.
void word_model_too_large(Finding& finding, const Peak& peak, int64_t needed, const Limit& limit);

}  // namespace memvigil
