// Keeps or loses a little at each turn, in the way that argv[1] names. With a number of turns in argv[2], it
// then asks LeakSanitizer, if that is there, and exits with 1 if anything is lost.

#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

extern "C" [[gnu::weak]] int __lsan_do_recoverable_leak_check();  // NOLINT(bugprone-reserved-identifier)

namespace {

constexpr size_t kBytes = 128 << 10;
constexpr int kPieces = 256;

using Bytes = std::vector<char>;

struct Node {
  Bytes value = Bytes(kBytes / 2, 1);
  std::shared_ptr<Node> other;
};

struct Store {
  std::map<int, Bytes> rows;
};

std::vector<Bytes> history;
std::map<int, Bytes> tree;
std::list<Bytes> ring;
std::unordered_map<int, Bytes> table;
std::unique_ptr<Store> store;
std::vector<char*> middles;
std::vector<char*> moving;
thread_local std::vector<Bytes> per_thread;
char* volatile latest = nullptr;

char* fresh_block() { return static_cast<char*>(std::memset(new char[kBytes], 1, kBytes)); }

void add_pieces(auto& container, int turn) {
  for (int piece = 0; piece < kPieces; ++piece) container[turn * kPieces + piece].assign(kBytes / kPieces, 1);
}

void take_turn(const std::string& way, int turn, std::vector<Bytes>& local) {
  if (way == "lost" || way == "split") latest = fresh_block();
  if (way == "split" && turn % 2 == 0) middles.push_back(static_cast<char*>(latest));
  if (way == "stale") {
    // The list of them is freed, and its pointers stay in the heap.
    const std::vector<char*> batch(512, fresh_block());
    latest = batch.back();
  }
  if (way == "cycle") {
    const auto first = std::make_shared<Node>();
    first->other = std::make_shared<Node>();
    first->other->other = first;
  }
  if (way == "vector") history.emplace_back(kBytes, 1);
  if (way == "map") add_pieces(tree, turn);
  if (way == "table") add_pieces(table, turn);
  if (way == "member") add_pieces(store->rows, turn);
  if (way == "list") ring.emplace_back(kBytes, 1);
  if (way == "thread_local") per_thread.emplace_back(kBytes, 1);
  if (way == "local") local.emplace_back(kBytes, 1);
  if (way == "interior") middles.push_back(fresh_block() + kBytes / 2);
  if (way == "moving") {
    std::vector<char*> longer(moving);
    longer.push_back(fresh_block());
    moving.swap(longer);
  }
  if (way == "thread") std::thread([] { history.emplace_back(kBytes, 1); }).join();
}

}  // namespace

int main(int argc, char** argv) {
  store = std::make_unique<Store>();
  std::vector<Bytes> local;
  const int turns = argc > 2 ? std::atoi(argv[2]) : 6000;
  for (int turn = 0; turn < turns; ++turn) {
    take_turn(argv[1], turn, local);
    if (argc == 2) usleep(10'000);
  }
  _exit(__lsan_do_recoverable_leak_check != nullptr && __lsan_do_recoverable_leak_check() != 0 ? 1 : 0);
}
