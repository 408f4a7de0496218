#include "cli/html/markup.h"

#include "absl/strings/str_replace.h"
#include "cli/support/text.h"

namespace kvf::cli::html {
namespace {

constexpr std::string_view kHead = R"(<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; --page: #fff; --ink: #1b1f24; --soft: #57606a;
  --rule: #dde1e6; --panel: #f4f6f8; --data: #1f66c1; --second: #a85b00; --bad: #c4202f }
@media (prefers-color-scheme: dark) {
  :root { --page: #14171c; --ink: #e6e9ee; --soft: #a2abb7; --rule: #323842;
    --panel: #1e232b; --data: #6cb0ff; --second: #f0b04f; --bad: #ff7f88 } }
body { max-width: 60rem; margin: 0 auto; padding: 1rem; font: 15px/1.5 system-ui, sans-serif;
  background: var(--page); color: var(--ink); overflow-wrap: break-word }
h1 { font-size: 1.5rem } h2 { font-size: 1.15rem; margin: 2rem 0 .25rem }
p { margin: .25rem 0; color: var(--soft) }
.tiles { display: grid; grid-template-columns: repeat(auto-fit, minmax(8.5rem, 1fr)); gap: .5rem }
.tiles div { background: var(--panel); border-radius: 6px; padding: .5rem .75rem; color: var(--soft) }
.tiles b { display: block; font-size: 1.3rem; color: var(--ink) }
.tiles .bad b { color: var(--bad) }
table { border-collapse: collapse; width: 100% }
th, td { text-align: left; vertical-align: top; padding: .25rem .75rem .25rem 0; border-bottom: 1px solid var(--rule) }
td:last-child { overflow-wrap: anywhere }
figure { margin: 1.25rem 1.75rem 4.5rem 4.5rem }
figure > svg { display: block; width: 100%; height: 14rem }
svg { overflow: visible } text { font-size: 12px; fill: var(--soft) }
line { stroke: var(--rule) } circle { fill: var(--data); fill-opacity: .7 }
polyline { fill: none; stroke: var(--data); stroke-width: 2; vector-effect: non-scaling-stroke }
.level line { stroke: var(--second); stroke-width: 2; stroke-dasharray: 6 4 }
circle.bad { fill: none; stroke: var(--bad); stroke-width: 2 }
.bars { display: grid; grid-template-columns: auto 1fr auto; gap: .3rem .75rem; align-items: center; margin: .75rem 0 }
.bars > b { grid-column: 1 / -1; margin-top: .5rem }
.bars small { text-align: right; color: var(--soft) }
.bars i { display: block; height: .5rem; background: var(--data) }
.bars i + i { margin-top: 2px; background: var(--second) }
</style>
)";

}  // namespace

std::string Escaped(std::string_view text) {
  return absl::StrReplaceAll(Defused(text), {{"&", "&amp;"},
                                             {"<", "&lt;"},
                                             {">", "&gt;"},
                                             {"\"", "&quot;"},
                                             {"'", "&#39;"}});
}

std::string Table(const std::vector<std::vector<std::string>>& rows) {
  std::string table = "<table>\n";
  for (const std::vector<std::string>& row : rows) {
    const std::string_view tag = &row == rows.data() ? "th" : "td";
    table += "<tr>";
    for (const std::string& cell : row)
      table += Cat("<", tag, ">", Escaped(cell), "</", tag, ">");
    table += "</tr>\n";
  }
  return table + "</table>\n";
}

std::string Page(std::string_view title, std::string_view body) {
  return Cat(kFirstLines, kHead, "<title>", Escaped(title), "</title>\n<h1>",
             Escaped(title), "</h1>\n", body, "</html>\n");
}

}  // namespace kvf::cli::html
