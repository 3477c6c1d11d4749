#include "report/words.h"

#include <absl/time/time.h>

#include <cmath>
#include <cstring>

#include "base/text.h"
#include "base/units.h"

namespace memvigil {

std::string describe_ending(const ProcessRecord& process) {
  if (!process.ending) return "no exit seen";
  if (const auto signal = process.ending->signal)
    return cat("ended by signal ", *signal, " (", strsignal(*signal), ')');
  if (const auto code = process.ending->exit_code) return cat("exit status ", *code);
  return "exited";
}

std::string iso_time(double seconds_since_1970) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::UnixEpoch() + absl::Seconds(seconds_since_1970),
                          absl::UTCTimeZone());
}

std::string counted(int64_t count, std::string_view noun, std::string_view plural_ending) {
  return cat(format_count(count), ' ', noun, count == 1 ? "" : plural_ending);
}

std::string format_change(double bytes) {
  if (std::abs(bytes) < 1) return "0 B";
  return cat(bytes > 0 ? "+" : "", format_bytes(bytes));
}

std::string describe_trend(const SeriesSummary& series) {
  if (!series.bytes_per_second && !series.bytes_per_step) return "";
  if (series.flat) return "flat";
  if (series.bytes_per_step) return cat(format_change(*series.bytes_per_step), "/step");
  return cat(format_change(series.bytes_per_second.value_or(0)), "/s");
}

}  // namespace memvigil
