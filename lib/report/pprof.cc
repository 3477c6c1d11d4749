#include "report/pprof.h"

#include <absl/container/flat_hash_map.h>
#include <zlib.h>

#include <algorithm>

#include "alert/wording.h"
#include "base/text.h"

namespace memvigil {
namespace {

// The two wire types of protocol buffers that a profile needs.
class WireMessage {
 public:
  WireMessage& number(int field, uint64_t value) {
    varint(static_cast<uint64_t>(field) << 3);
    varint(value);
    return *this;
  }

  WireMessage& text(int field, std::string_view value) {
    varint(static_cast<uint64_t>(field) << 3 | 2);
    varint(value.size());
    bytes_ += value;
    return *this;
  }

  WireMessage& message(int field, const WireMessage& value) { return text(field, value.bytes_); }

  const std::string& bytes() const { return bytes_; }

 private:
  void varint(uint64_t value) {
    for (; value >= 0x80; value >>= 7) bytes_ += static_cast<char>(value | 0x80);
    bytes_ += static_cast<char>(value);
  }

  std::string bytes_;
};

// Field numbers of profile.proto, by message.
enum ProfileField {
  kSampleType = 1,
  kSample = 2,
  kMapping = 3,
  kLocation = 4,
  kFunction = 5,
  kStringTable = 6,
  kDefaultSampleType = 14
};
enum ValueTypeField { kTypeName = 1, kTypeUnit = 2 };
enum SampleField { kSampleLocation = 1, kSampleValue = 2, kSampleLabel = 3 };
enum LabelField { kLabelKey = 1, kLabelText = 2 };
enum MappingField { kMappingId = 1, kHasFunctions = 7, kHasFileNames = 8, kHasLineNumbers = 9 };
enum LocationField { kLocationId = 1, kLocationMapping = 2, kLocationLine = 4 };
enum LineField { kLineFunction = 1, kLineNumber = 2 };
enum FunctionField { kFunctionId = 1, kFunctionName = 2, kFunctionFile = 4 };

class ProfileBuilder {
 public:
  ProfileBuilder() {
    string_index("");
    for (const char* type : {"live", "grown"}) {
      profile_.message(
          kSampleType,
          WireMessage().number(kTypeName, string_index(type)).number(kTypeUnit, string_index("bytes")));
    }
    // One mapping that is already named, so that pprof looks for no binary.
    profile_.message(kMapping, WireMessage()
                                   .number(kMappingId, 1)
                                   .number(kHasFunctions, 1)
                                   .number(kHasFileNames, 1)
                                   .number(kHasLineNumbers, 1));
  }

  void add(const RunSite& site) {
    WireMessage sample;
    for (const Frame& frame : site.stack) sample.number(kSampleLocation, location_id(frame));
    if (site.stack.empty()) sample.number(kSampleLocation, location_id({.function = "unknown code"}));
    for (const double bytes : {site.tally.live_bytes, site.tally.grown_bytes}) {
      sample.number(kSampleValue, static_cast<uint64_t>(std::clamp(bytes, 0.0, 0x1p62)));
    }
    sample.message(kSampleLabel, WireMessage()
                                     .number(kLabelKey, string_index("domain"))
                                     .number(kLabelText, string_index(site.family)));
    profile_.message(kSample, sample);
  }

  std::string finish(const std::string& default_type) {
    return profile_.number(kDefaultSampleType, string_index(default_type)).bytes();
  }

 private:
  uint64_t string_index(const std::string& text) {
    const auto [entry, is_new] = strings_.try_emplace(text, strings_.size());
    if (is_new) profile_.text(kStringTable, printable(text));
    return entry->second;
  }

  uint64_t function_id(const Frame& frame) {
    const uint64_t name = string_index(frame.function.empty() ? describe_frame(frame) : frame.function);
    const uint64_t file = string_index(frame.file.empty() ? frame.module : frame.file);
    const auto [entry, is_new] = functions_.try_emplace({name, file}, functions_.size() + 1);
    if (is_new)
      profile_.message(kFunction, WireMessage()
                                      .number(kFunctionId, entry->second)
                                      .number(kFunctionName, name)
                                      .number(kFunctionFile, file));
    return entry->second;
  }

  uint64_t location_id(const Frame& frame) {
    const uint64_t function = function_id(frame);
    const uint64_t line = std::max(frame.line, 0);
    const auto [entry, is_new] = locations_.try_emplace({function, line}, locations_.size() + 1);
    if (is_new) {
      profile_.message(kLocation,
                       WireMessage()
                           .number(kLocationId, entry->second)
                           .number(kLocationMapping, 1)
                           .message(kLocationLine,
                                    WireMessage().number(kLineFunction, function).number(kLineNumber, line)));
    }
    return entry->second;
  }

  using IdByPair = absl::flat_hash_map<std::pair<uint64_t, uint64_t>, uint64_t>;

  WireMessage profile_;
  absl::flat_hash_map<std::string, uint64_t> strings_;
  IdByPair functions_;
  IdByPair locations_;
};

std::string gzipped(std::string bytes) {
  constexpr int kWindowWithGzipHeader = MAX_WBITS + 16;
  z_stream stream{.next_in = reinterpret_cast<Bytef*>(bytes.data()),
                  .avail_in = static_cast<uInt>(bytes.size())};
  deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, kWindowWithGzipHeader, MAX_MEM_LEVEL,
               Z_DEFAULT_STRATEGY);
  std::string packed(deflateBound(&stream, bytes.size()), '\0');
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = static_cast<uInt>(packed.size());
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

}  // namespace

std::string pprof_profile(const Run& run) {
  ProfileBuilder builder;
  for (const RunSite& site : run.sites) builder.add(site);
  const bool grew = !run.sites.empty() && run.sites.front().tally.grown_bytes > 0;
  return gzipped(builder.finish(grew ? "grown" : "live"));
}

}  // namespace memvigil
