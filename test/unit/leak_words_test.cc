#include "alert/leak_words.h"

#include <catch2/catch.hpp>

#include "alert/holder_words.h"
#include "base/units.h"

namespace memvigil {
namespace {

std::string cure_of(LeakClass leak_class, Stack beneath, const std::optional<Holder>& holder = {}) {
  Finding leak{.leak_class = leak_class, .stack = std::move(beneath)};
  leak.stack.push_back({.file = "/job.py", .user = true});
  word_leak_cause(leak, {.site = {.stack = leak.stack}}, holder);
  CHECK(leak.cure.empty() == leak.advice.empty());
  return leak.cure;
}

TEST_CASE("a holder's size is left out once the leak has outgrown it") {
  Holder holder{.path = "a",
                .noun = "list",
                .item_noun = "tensor",
                .length = 1840,
                .bytes = 73 * kMiB,
                .leak_bytes = 80 * kMiB,
                .item_rate = 1,
                .per_step = true};
  CHECK(word_holder(holder, {.bytes = 90 * kMiB}) == "`a`: list of 1,840 tensors, +1 per step");
  CHECK(word_holder(holder, {.bytes = 120 * kMiB}) == "`a`: list of tensors, +1 per step");
  holder.noun = kFunctionCacheNoun;
  holder.item_rate = 0.4;
  CHECK(word_holder(holder, {.bytes = 90 * kMiB}) == "`a`: function cache of 73 MiB, +1 every 2.5 steps");
  CHECK(word_holder(holder, {.bytes = 120 * kMiB}) == "`a`: function cache, +1 every 2.5 steps");
}

TEST_CASE("a holder is not said to grow faster than its leak") {
  const Holder holder{.path = "pages", .noun = "str", .byte_rate = 3 * kMiB, .per_step = true};
  CHECK(word_holder(holder, {.bytes = kGiB, .bytes_per_step = kMiB}) ==
        "`pages`: str, +1 MiB per step; that is all of the leak, or nearly");
}

TEST_CASE("what a bounded holder has yet to take shrinks as it fills") {
  const Holder holder{.holding = Holding::kBounded,
                      .leak_bytes = 80 * kMiB,
                      .item_rate = 1,
                      .capacity = 200,
                      .bytes_to_come = 120 * kMiB};
  CHECK_THAT(word_holder(holder, {.bytes = 150 * kMiB}),
             Catch::EndsWith("full at 200 items, after about 50 MiB more"));
  CHECK_THAT(word_holder(holder, {.bytes = 210 * kMiB}), Catch::EndsWith("full at 200 items"));
}

TEST_CASE("only one who maps memory is told to unmap it") {
  CHECK(cure_of(LeakClass::kMapping, {{.module = "/lib-dynload/mmap.cpython-311.so"}}) == "unmap");
  CHECK(cure_of(LeakClass::kMapping, {{.module = "/libarrow.so", .package = "pyarrow", .responsible = true}})
            .empty());
}

TEST_CASE("a library's name and a search that finds nothing are no grounds for a cure") {
  const Stack in_library{{.file = "/site-packages/pandas/io.py", .package = "pandas", .responsible = true}};
  CHECK(cure_of(LeakClass::kHeap, in_library).empty());
  CHECK(cure_of(LeakClass::kHeap, in_library, Holder{.form = Holder::Form::kNoVariable}).empty());
}

TEST_CASE("only one who calls C is told to free its handles") {
  const Frame ffi{.function = "ffi_call", .language = Language::kNative};
  CHECK(cure_of(LeakClass::kHeap, {ffi}) == "free_handles");
  CHECK(cure_of(LeakClass::kHeap, {ffi, {.file = "/site-packages/xgboost/core.py"}}).empty());
}

TEST_CASE("a holder gets no cure while another would explain the leak as well") {
  Holder holder{.path = "rows", .rival = "labels", .noun = "list", .length = 200};
  CHECK(cure_of(LeakClass::kHeap, {}, holder).empty());
  holder.rival.clear();
  CHECK(cure_of(LeakClass::kHeap, {}, holder) == "clear_variable");
}

TEST_CASE("control flow within a jitted function is not why it compiles again") {
  const Frame cond{.file = "/site-packages/jax/_src/lax/control_flow/conditionals.py"};
  const Frame jit{.file = "/site-packages/jax/_src/pjit.py"};
  const Holder cache{.form = Holder::Form::kCompileCache, .path = "step"};
  CHECK(cure_of(LeakClass::kCache, {jit, cond}, cache) == "jit_control_flow");
  CHECK(cure_of(LeakClass::kCache, {cond, jit}, cache) == "pad_shapes");
}

}  // namespace
}  // namespace memvigil
