#include "orchestration/session/session.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "transfer/base/log.h"
#include "transfer/base/text.h"

namespace kvf {
namespace {

std::string Describe(const Timings& timings) {
  const auto ms = [](Duration duration) { return ToSeconds(duration) * 1e3; };
  return absl::StrFormat(
      "%.3f ms: peer_wait %.3f, admission %.3f, planning %.3f, gather %.3f, "
      "wire %.3f, scatter %.3f",
      ms(timings.total), ms(timings.peer_wait), ms(timings.admission),
      ms(timings.planning), ms(timings.gather), ms(timings.wire),
      ms(timings.scatter));
}

}  // namespace

void SessionAccount::NoteBusy(Time begin, Time now) {
  for (; !busy_.empty() && busy_.back().second >= begin; busy_.pop_back())
    begin = std::min(begin, busy_.back().first);
  busy_.emplace_back(std::max(begin, started_), now);
}

void SessionAccount::NoteReady(Time since, Time now) {
  outcome_.timings.admission += now - since;
  NoteBusy(since, now);
}

void SessionAccount::Add(const Outcome& write, Time now) {
  NoteBusy(now - write.timings.total, now);
  outcome_.bytes += write.bytes;
  outcome_.wire_bytes += write.wire_bytes;
  if (write.status.ok()) {
    const bool first = !std::exchange(has_landed_write_, true);
    outcome_.encrypted = write.encrypted && (first || outcome_.encrypted);
  }
  outcome_.timings.AddStages(write.timings);
  if (outcome_.transport == write.transport) return;
  const std::vector<std::string_view> named =
      absl::StrSplit(outcome_.transport, '+', absl::SkipEmpty());
  if (std::ranges::count(named, write.transport) == 0)
    absl::StrAppend(&outcome_.transport, named.empty() ? "" : "+",
                    write.transport);
}

Outcome SessionAccount::Close(const char* verb, const std::string& id,
                              absl::Status status, Time now) {
  outcome_.timings.total = outcome_.timings.peer_wait = now - started_;
  for (const auto& [begin, end] : busy_)
    outcome_.timings.peer_wait -= end - begin;
  if (status.ok()) {
    if (LogEnabled(KVF_LOG_DEBUG))
      Log(KVF_LOG_DEBUG, verb, " ", Quoted(id), " moved ", outcome_.bytes,
          " bytes over ", outcome_.transport, " in ",
          Describe(outcome_.timings));
  } else {
    // A pull that finds no offer is a cache miss.
    const bool routine =
        CodeOf(status) == KVF_CANCELLED || CodeOf(status) == KVF_DRAINING ||
        (CodeOf(status) == KVF_NOT_GRANTED && std::string_view(verb) == "pull");
    Log(routine ? KVF_LOG_INFO : KVF_LOG_WARNING, verb, " ", Quoted(id),
        " failed: ", status.message());
  }
  outcome_.status = std::move(status);
  return std::move(outcome_);
}

}  // namespace kvf
