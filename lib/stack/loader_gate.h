#pragma once

// A child inherits the loader's lock as it was at the fork, and hangs on it if another thread held it.
// So memvigil's own calls that take that lock keep clear of forks.
namespace memvigil {

class LoaderVisit {
 public:
  LoaderVisit();
  LoaderVisit(const LoaderVisit&) = delete;
  LoaderVisit& operator=(const LoaderVisit&) = delete;
  ~LoaderVisit();

  // False while a fork is under way.
  explicit operator bool() const { return allowed_; }

 private:
  bool allowed_;
};

void close_loader_gate();
void open_loader_gate();

}  // namespace memvigil
