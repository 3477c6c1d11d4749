#include "record/old_text.h"

#include "base/masking.h"

namespace memvigil {

void mask_again(Frame& frame) {
  if (frame.source.empty()) return;
  frame.source =
      masked_source(frame.source, frame.language == Language::kPython ? "#" : comment_sign_of(frame.file));
}

void mask_again(Finding& finding) {
  for (std::string* text : {&finding.message, &finding.holder, &finding.advice}) *text = masked_keys(*text);
  for (Note& note : finding.notes) note.text = masked_keys(note.text);
}

}  // namespace memvigil
