#include "report/html/html_report.h"

#include <absl/strings/str_replace.h>

#include "base/text.h"
#include "page_sources.h"
#include "report/html/page_data.h"
#include "report/table.h"
#include "report/text_report.h"

namespace memvigil {
namespace {

constexpr size_t kMaxFallbackLength = 20'000;

constexpr std::string_view kPageHead = R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
)";

std::string as_html(const std::string& text) {
  return absl::StrReplaceAll(text, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}});
}

}  // namespace

std::string html_report(const Overview& overview) {
  // In JSON, "<" stands only within strings, where its escape means the same and cannot end the script.
  const std::string data = absl::StrReplaceAll(page_data(overview), {{"<", "\\u003c"}});
  const std::string fallback =
      shortened(text_report(overview, Style(), Length::kOneScreen), kMaxFallbackLength);
  return cat(kPageHead, "<title>memvigil: ", as_html(overview.verdict()), "</title>\n<style>\n", kPageStyle,
             "</style>\n</head>\n<body>\n<noscript><pre>", as_html(fallback), "</pre></noscript>\n",
             R"(<script id="data" type="application/json">)", data, "</script>\n<script>\n", kPageScript,
             "</script>\n</body>\n</html>\n");
}

}  // namespace memvigil
