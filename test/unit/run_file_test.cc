#include "record/run_file.h"

#include <catch2/catch.hpp>

#include <filesystem>
#include <fstream>
#include <random>

#include "../fuzz/targets.h"
#include "record/json.h"
#include "record/point_reader.h"

namespace memvigil {
namespace {

std::string samples_in(const char* folder, std::string_view separator) {
  std::set<std::filesystem::path> paths;
  for (const auto& entry : std::filesystem::directory_iterator(cat(TEST_DIRECTORY, '/', folder)))
    paths.insert(entry);
  std::ostringstream text;
  for (const auto& path : paths) text << std::ifstream(path).rdbuf() << separator;
  return text.str();
}

std::string mutated(std::string text, std::mt19937& random) {
  constexpr std::array<std::string_view, 12> kPieces{"\n",    "\"",        "-",       "99999999999999999999",
                                                     "1e308", "null",      "\\u001b", "[",
                                                     "\\",    "</script>", "\x1b[2J", "\xff"};
  for (int edit = 0; edit < 12 && !text.empty(); ++edit) {
    const std::string piece = random() % 2 == 0 ? std::string(kPieces[random() % kPieces.size()])
                                                : text.substr(random() % text.size(), random() % 40);
    text.replace(random() % text.size(), random() % 4, piece);
  }
  return text;
}

TEST_CASE("a point that is read without a document is the one that the document gives") {
  const std::string line =
      R"({"phase":"eval","seconds":1.5,"series":{"host":[1,2],"shm":[0,4096]},"step":7,"type":"point"})";
  CHECK(read_point(line) == HistoryPoint{7, 1.5, "eval", {{"host", {1, 2}}, {"shm", {0, 4096}}}});
  std::mt19937 random(1);
  int read = 0;
  for (int round = 0; round < 20'000; ++round) {
    std::string changed = line;
    changed.replace(random() % line.size(), random() % 6, line.substr(random() % line.size(), random() % 6));
    const auto point = read_point(changed);
    read += point ? 1 : 0;
    if (point) REQUIRE(*point == Json::parse(changed).get<HistoryPoint>());
  }
  CHECK(read > 1000);
}

TEST_CASE("a run file cut at any byte is read up to the cut, with no complaint") {
  RunFileEncoder encoder({.run_id = "run", .pid = 7});
  std::string text = encoder.take_update().text;
  const size_t header_end = text.find('\n');
  for (int step = 1; step <= 4; ++step) {
    encoder.add_point({.step = step, .seconds = step * 1.0, .series = {{"host", {step, step + 1}}}});
    encoder.set_sites({{.id = 1, .stack = {{.file = "a.py", .line = 1}}, .live_bytes = step}});
    encoder.put_finding({.id = "leak", .active = step < 4});
    text += encoder.take_update().text;
  }
  for (size_t size = header_end; size <= text.size(); ++size) {
    const DecodedRunFile decoded = decode_run_file(text.substr(0, size));
    REQUIRE((decoded.record && decoded.problems.empty()));
  }
  ParsedStacks stacks;
  for (ParsedStacks* cache : {static_cast<ParsedStacks*>(nullptr), &stacks, &stacks}) {
    const ProcessRecord whole = decode_run_file(text, cache).record.value_or(ProcessRecord());
    CHECK(encode_run_file(whole) == encode_run_file(encoder.record()));
  }
  CHECK(stacks.size() == 1);
}

TEST_CASE("a frame with no known language is native if it has a module") {
  const auto language_of = [](std::string_view frame) {
    const auto decoded =
        decode_run_file(cat(encode_run_file({}), R"({"id":1,"stack":[)", frame, R"(],"type":"site"})", '\n'));
    return decoded.record.value_or(ProcessRecord()).sites.at(0).stack.at(0).language;
  };
  CHECK(language_of(R"({"file":"a.py"})") == Language::kPython);
  CHECK(language_of(R"({"module":"libc.so.6"})") == Language::kNative);
  CHECK(language_of(R"({"module":"libjvm.so","language":"cobol"})") == Language::kNative);
  CHECK(language_of(R"({"file":"a.cc","language":"native"})") == Language::kNative);
}

TEST_CASE("a number that its field cannot hold makes the line corrupt") {
  const std::string line =
      GENERATE(R"({"type":"progress","steps":1e300})", R"({"type":"progress","bytes":{"host":-9e18}})",
               R"({"type":"end","signal":4294967305})", R"({"type":"levels","sites":[[1,1e99,0]]})",
               R"({"type":"finding","id":"a","status":"active","bytes":-1})");
  const DecodedRunFile decoded = decode_run_file(cat(encode_run_file({}), line, '\n'));
  REQUIRE(decoded.problems.size() == 1);
  CHECK_THAT(decoded.problems[0], Catch::Contains("line 3") && Catch::Contains("out of range"));
}

TEST_CASE("the last sound progress counts") {
  const std::string text =
      encode_run_file({.progress = {.steps = 1}}) + R"({"steps":2,"type":"progress"})" + '\n';
  const auto steps_in = [](const std::string& file) {
    return decode_run_file(file).record.value_or(ProcessRecord()).progress.steps;
  };
  CHECK(steps_in(text) == 2);
  CHECK(steps_in(text + R"({"steps":3,"type":"progress"})") == 3);
  CHECK(steps_in(text + R"({"steps":three,"type":"progress"})" + '\n') == 2);
}

TEST_CASE("a class or an origin that a later version adds does not cost the record") {
  const DecodedRunFile decoded = decode_run_file(encode_run_file({}) + R"(
      {"type":"finding","id":"a","status":"active","class":"novel"}
      {"type":"site","id":1,"origin":"novel"})");
  const ProcessRecord record = decoded.record.value_or(ProcessRecord());
  CHECK((record.findings.size() == 1 && record.sites.size() == 1));
}

TEST_CASE("damaged run files break no report") {
  std::mt19937 random(1);
  const std::string files = samples_in("format1", "\f");
  for (int round = 0; round < 40; ++round) REQUIRE(fuzz::check_run_files(mutated(files, random)).empty());
}

TEST_CASE("damaged logs break no explanation") {
  std::mt19937 random(1);
  const std::string logs = samples_in("logs", "\n");
  for (int round = 0; round < 300; ++round) REQUIRE(fuzz::check_log(mutated(logs, random)).empty());
}

}  // namespace
}  // namespace memvigil
