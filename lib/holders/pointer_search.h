#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "holders/pointer_scan.h"
#include "model/holder.h"

namespace memvigil {

// Finds what keeps the blocks of some leaks, as a conservative collector would, but backwards: each pass
// finds who points at the blocks that are known so far. For one thread at a time, with descriptors of its
// own.
class PointerSearch {
 public:
  struct Sample {
    AddressRange range;
    int64_t weight = 0;
    bool is_python_arena = false;
  };

  struct Question {
    std::string id;
    int64_t leak_bytes = 0;
    std::vector<Sample> samples;  // that have stayed
  };

  struct Answer {
    std::string id;
    std::optional<Holder> holder;
    PythonOwner owner;
    std::vector<std::vector<uintptr_t>> referrers;  // for each block that agrees, the nearest
  };

  // `is_live` tells whether a sampled block is still there.
  PointerSearch(std::vector<Question> questions, std::vector<AddressRange> sampled,
                std::vector<uintptr_t> threads, bool (*is_live)(const Sample&));

  // Works for about so much CPU time. Returns what it has newly found.
  std::vector<Answer> advance(double seconds);
  bool is_over() const { return cases_.empty() && questions_.empty(); }

 private:
  struct Witness {
    PointerGraph::Index index;
    Sample sample;
  };

  struct Case {
    std::string id;
    int64_t leak_bytes = 0;
    std::vector<Witness> witnesses;
    Keeping::By leading = Keeping::By::kUnknown;
    int passes_leading = 0;
    bool has_told_owner = false;
    bool is_over = false;
  };

  void begin();
  void end_pass(std::vector<Answer>& answers);
  std::vector<Sample> objects_in(const std::vector<Sample>& arenas) const;
  std::optional<Answer> judge(Case& one);
  std::optional<Holder> name_root(const std::vector<Keeping>& agreeing) const;

  std::vector<Question> questions_;
  std::vector<AddressRange> sampled_;
  std::vector<uintptr_t> threads_;
  bool (*is_live_)(const Sample&);
  OwnMemory memory_;
  PointerGraph graph_;
  PointerScan::Shortcuts shortcuts_;
  std::unique_ptr<PointerScan> scan_;
  std::vector<Case> cases_;
  int passes_ = 0;
};

}  // namespace memvigil
