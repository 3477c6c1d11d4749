#pragma once

#include <span>
#include <string>
#include <string_view>

#include "model/finding.h"

// The table of cures. It has one section for each kind of evidence, and all advice comes from it.
namespace memvigil {

template <typename Evidence>
struct Cure {
  std::string_view name;   // as in the JSON report, and of its job in test/cures
  std::string_view needs;  // the evidence, in the manual's words
  std::string_view gist;   // the advice, likewise
  // The sentence for this job. Empty if the evidence is not there.
  std::string (*advise)(const Evidence&) = nullptr;
  // In place of that, where the gist is the whole sentence.
  bool (*applies)(const Evidence&) = nullptr;
  std::string_view untried;  // if it has no job: what trying it would take
};

// Gives the finding the first cure whose evidence is there, or none. Returns whether there was one.
template <typename Evidence>
bool prescribe(Finding& finding, std::span<const Cure<Evidence>> cures, const Evidence& evidence) {
  finding.cure.clear();
  finding.advice.clear();
  for (const Cure<Evidence>& cure : cures) {
    finding.advice =
        cure.advise != nullptr ? cure.advise(evidence) : std::string(cure.applies(evidence) ? cure.gist : "");
    if (finding.advice.empty()) continue;
    finding.cure = cure.name;
    return true;
  }
  return false;
}

// For a finding that follows from another.
inline void share_cure(Finding& finding, const Finding& cause) {
  finding.holder = cause.holder;
  finding.cure = cause.cure;
  finding.advice = cause.advice;
}

inline void withdraw_cure(Finding& finding) { finding.cure = finding.advice = ""; }

}  // namespace memvigil
