#include "monitors/stall/collective_reader.h"

#include <algorithm>
#include <utility>

#include "base/reentry.h"
#include "detect/loop_position.h"
#include "intake/collective_board.h"
#include "python/shield.h"
#include "record/json.h"

namespace memvigil {
namespace {

constexpr double kRecorderPatience = 2;
constexpr size_t kMostUserFrames = 6;

// The hooks have bound the interpreter before they open the gate.
void read_flight_recorder() {
  using python::api;
  if (!begin_reading_collectives()) return;
  {
    const OutsideMemvigil outside;
    const int state = api.PyGILState_Ensure();
    if (python::Object read = api.PySys_GetObject("_memvigil_collectives"))
      api.Py_DecRef(python::call_shielded(read, nullptr));
    api.PyGILState_Release(state);
  }
  end_reading_collectives();
}

// The job's own frames, beneath the function that was called last.
void name_frames(CollectiveCall& call) {
  PythonTrace trace;
  for (const Frame& frame : call.stack)
    trace.push_back({std::make_shared<PythonPlace>(PythonPlace{frame.file, frame.function, frame.line})});
  const Stack stack = name_python_frames(trace);
  call.stack = job_frames(stack);
  call.stack.resize(std::min(call.stack.size(), kMostUserFrames));
  if (call.stack.empty() || call.stack.front() == stack.front()) return;
  call.is_direct =
      std::all_of(stack.begin(), std::ranges::find(stack, call.stack.front()), [](const Frame& frame) {
        return frame.file.ends_with("/distributed_c10d.py") || frame.file.ends_with("/c10d_logger.py");
      });
  call.stack.insert(call.stack.begin(), stack.front());
}

}  // namespace

void CollectiveReader::ask() {
  if (!are_collectives_readable() || !queue_.is_idle()) return;
  take_collectives();
  asked_at_ = context_.now;
  if (!queue_.has_thread()) starter_.post([this] { queue_.start(); });
  queue_.post(read_flight_recorder);
}

bool CollectiveReader::is_expected() const {
  return asked_at_ && context_.now - *asked_at_ < kRecorderPatience;
}

void CollectiveReader::discard() {
  asked_at_.reset();
  received_.reset();
}

void CollectiveReader::add_branches(CollectiveCall& call) {
  const auto at_line = [&](Frame frame, const PythonLoopIndex::Statement* statement) {
    frame.line = statement->line;
    context_.code.add_source(frame);
    return frame;
  };
  if (const auto line = std::ranges::find_if(call.stack, &Frame::user); line != call.stack.end())
    context_.code.add_source(*line);
  for (const Frame& frame : call.stack) {
    const auto index = viewer_.loop_indexes().find(frame.file);
    if (!frame.user || index == viewer_.loop_indexes().end()) continue;
    for (const auto& [test, is_else] : index->second.branches_to(frame.line))
      call.branches.push_back({at_line(frame, test), is_else});
    for (const auto* test : index->second.exits_around(frame.line))
      call.exits.push_back(at_line(frame, test));
  }
}

std::optional<std::vector<CollectiveLog>> CollectiveReader::collect(bool may_wait) {
  if (const auto text = asked_at_ || !may_wait ? take_collectives() : std::nullopt) {
    received_ = Json::parse(*text).get<std::vector<CollectiveLog>>();
    for (CollectiveLog& log : *received_) {
      for (CollectiveCall& call : log.calls) {
        name_frames(call);
        viewer_.want_sources(call.stack);
      }
    }
  }
  if (!received_) return std::nullopt;
  if (!may_wait) viewer_.read_sources_now();
  if (viewer_.awaits_sources() && may_wait) return std::nullopt;
  for (CollectiveLog& log : *received_) {
    for (CollectiveCall& call : log.calls) add_branches(call);
  }
  asked_at_.reset();
  return std::exchange(received_, std::nullopt);
}

}  // namespace memvigil
