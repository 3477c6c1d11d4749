#pragma once

#include <unordered_set>
#include <vector>

#include "holders/python_objects.h"

// What refers to objects from outside the heap. The rules of python_objects.h hold here too.
namespace memvigil::python {

// A function's variables, read in place: f_locals would refill the dict that the job got from locals().
class Variables {
 public:
  explicit Variables(const void* frame) : frame_(frame) {}
  // Empty if the generator has ended.
  static Variables of_generator(Object generator, std::vector<Object>& scratch);

  explicit operator bool() const { return frame_ != nullptr; }
  Object code() const;
  std::string file() const;
  std::string function() const;
  Object globals() const;

  size_t size() const;
  Object name(size_t slot) const;
  // Null if unbound. A variable that closures share is read through its cell.
  Object operator[](size_t slot) const;

 private:
  Object code_member(size_t at) const;

  const void* frame_;
};

// Of the calling thread, then of the others from the oldest, each from the outermost: an outer variable is
// the more lasting name for a value. Of very deep stacks and very many threads, some are left out.
std::vector<void*> list_running_frames();

// Reads the collector's lists from the youngest object on, for those that no variable need refer to: a `for`
// loop's iterator, or what native code keeps. It may pause while the job runs, and holds no reference.
class CollectorScan {
 public:
  struct Sighting {
    Object object;
    Object type;
  };

  // Adds those of the next few thousand objects that are generators, lists, or have one of `classes`. False
  // at the end.
  bool advance(const std::unordered_set<Object>& classes, std::vector<Sighting>& found);
  // Call when the job has run since the last advance().
  void resume();

  // Whether an object of that class is still at that address. Safe for any address.
  static bool is_alive(Sighting sighting);

 private:
  int generation_ = 0;
  Sighting last_{};
  size_t seen_ = 0;
};

}  // namespace memvigil::python
