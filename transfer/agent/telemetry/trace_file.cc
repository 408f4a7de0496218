#include "transfer/agent/telemetry/trace_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <thread>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "transfer/base/log.h"
#include "transfer/base/text.h"

namespace kvf {
namespace {

constexpr std::string_view kHead =
    "{\"displayTimeUnit\":\"ms\",\"traceEvents\":[";
constexpr std::string_view kTail = "\n]}\n";
constexpr std::array kStageNames = {"gather", "wire", "scatter"};
constexpr size_t kTracksPerStage = 1000;
// About 160 MB. It also bounds what a stalled disk can leave in memory.
constexpr uint64_t kMostSpans = 1'000'000;
constexpr size_t kBatchBytes = 1 << 20;
// Whoever holds the lock may be frozen, and must not hold up a close.
constexpr Duration kLockPatience = std::chrono::milliseconds(500);

std::string JsonString(std::string_view text) {
  return absl::StrCat(
      "\"",
      absl::StrReplaceAll(Printable(text), {{"\\", "\\\\"}, {"\"", "\\\""}}),
      "\"");
}

double Microseconds(Duration duration) { return ToSeconds(duration) * 1e6; }

bool HasAt(int file, off_t offset, std::string_view expected) {
  std::string found(expected.size(), '\0');
  return pread(file, found.data(), found.size(), offset) == std::ssize(found) &&
         found == expected;
}

bool WriteAt(int file, off_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(file, bytes.data(), bytes.size(), offset);
    if (written <= 0) return false;
    bytes.remove_prefix(written);
    offset += written;
  }
  return true;
}

// Of the whole ones: a rank may have been killed as it wrote. 0 if there is
// none.
absl::StatusOr<off_t> EndOfEvents(int file, off_t size) {
  constexpr off_t kLongerThanAnyEvent = 8 << 10;
  const off_t from = std::max<off_t>(size - kLongerThanAnyEvent, 0);
  std::string end(size - from, '\0');
  if (pread(file, end.data(), end.size(), from) != std::ssize(end))
    return Invalid("cannot read it: ", ErrnoText(errno));
  if (end.ends_with(kTail)) return size - std::ssize(kTail);
  // Each event is a line. The last one may be cut short, so it goes.
  if (const size_t last = end.rfind("}},\n"); last != std::string::npos)
    return from + static_cast<off_t>(last) + 2;
  if (from > 0) return Invalid("it holds something other than a trace");
  return 0;
}

absl::Status Append(int file, std::string_view events) {
  for (const Time limit = Clock::now() + kLockPatience;
       flock(file, LOCK_EX | LOCK_NB) != 0;) {
    if (Clock::now() > limit)
      return Error(KVF_DEADLINE_EXCEEDED, "cannot lock it: ", ErrnoText(errno));
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  const absl::Cleanup unlock = [file] { flock(file, LOCK_UN); };
  struct stat about{};
  if (fstat(file, &about) != 0 || !S_ISREG(about.st_mode))
    return Invalid("it is not a regular file");
  if (about.st_size != 0 && !HasAt(file, 0, kHead))
    return Invalid("it holds something other than a trace");
  KVF_ASSIGN_OR_RETURN(const off_t at, EndOfEvents(file, about.st_size));
  const bool fresh = at == 0;
  if (ftruncate(file, at) == 0 &&
      WriteAt(file, at,
              absl::StrCat(fresh ? kHead : "", events.substr(fresh ? 1 : 0),
                           kTail)))
    return absl::OkStatus();
  const absl::Status fault = Invalid("cannot write it: ", ErrnoText(errno));
  if (ftruncate(file, at) == 0 && !fresh) WriteAt(file, at, kTail);
  return fault;
}

// Perfetto tells agents apart by this, and a process may have several.
uint32_t NewProcessNumber() {
  constexpr uint32_t kPidBits = 22;
  static std::atomic<uint32_t> opened;
  return static_cast<uint32_t>(getpid()) | (opened++ % 512) << kPidBits;
}

}  // namespace

absl::StatusOr<std::unique_ptr<TraceFile>> TraceFile::Open(
    const std::string& path, std::string_view agent_name, Mailbox& mailbox) {
  UniqueFd file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (!file.valid())
    return Invalid("the trace file ", Quoted(path), ": ", ErrnoText(errno));
  std::unique_ptr<TraceFile> trace(new TraceFile(std::move(file), mailbox));
  trace->AddName("process_name", 0, agent_name);
  const absl::Status written = Append(trace->file_.get(), trace->events_);
  // Another rank's lock is no reason not to start.
  if (CodeOf(written) == KVF_DEADLINE_EXCEEDED) return trace;
  trace->events_.clear();
  KVF_RETURN_IF_ERROR(Annotate(written, "the trace file ", Quoted(path)));
  return trace;
}

TraceFile::TraceFile(UniqueFd file, Mailbox& mailbox)
    : file_(std::move(file)),
      process_(NewProcessNumber()),
      writer_("kvferry-trace", mailbox) {}

TraceFile::~TraceFile() {
  writing_ = false;
  try {
    Flush();
  } catch (const std::bad_alloc&) {
    LogLine(KVF_LOG_WARNING, "the end of the trace is lost: out of memory");
  }
  writer_.Stop();
}

void TraceFile::Add(const Span& span) {
  if (++spans_ > kMostSpans) {
    if (spans_ == kMostSpans + 1)
      Log(KVF_LOG_WARNING, "the trace ends here, at its fixed limit of ",
          kMostSpans, " spans");
    return;
  }
  const size_t track = TrackFor(span);
  absl::StrAppendFormat(
      &events_,
      ",\n"
      R"({"ph":"X","name":"%s","pid":%u,"tid":%u,"ts":%.3f,"dur":%.3f,)"
      R"("args":{"request":%s,"transfer":%u,"chunk":%u,"bytes":%u}})",
      kStageNames.at(static_cast<size_t>(span.stage)), process_, track,
      Microseconds(span.begin.time_since_epoch()),
      Microseconds(span.end - span.begin), JsonString(span.request),
      span.transfer, span.chunk, span.bytes);
  if (events_.size() >= kBatchBytes) Flush();
}

void TraceFile::Flush() {
  // One batch at a time, so that a close never finds a long queue.
  if (events_.empty() || writing_.exchange(true)) return;
  writer_.Offload(
      [this, events = std::exchange(events_, {})] {
        if (const absl::Status written = Append(file_.get(), events);
            !written.ok())
          Log(KVF_LOG_WARNING,
              "part of the trace is lost: ", written.message());
        writing_ = false;
      },
      nullptr);
}

size_t TraceFile::TrackFor(const Span& span) {
  const auto stage = static_cast<size_t>(span.stage);
  std::vector<Time>& free_at = tracks_.at(stage);
  const size_t lane = std::min<size_t>(
      std::ranges::find_if(free_at, [&](Time at) { return at <= span.begin; }) -
          free_at.begin(),
      kTracksPerStage - 1);
  const size_t track = (stage + 1) * kTracksPerStage + lane;
  if (lane == free_at.size()) {
    free_at.emplace_back();
    AddName("thread_name", track, kStageNames.at(stage));
  }
  free_at[lane] = span.end;
  return track;
}

void TraceFile::AddName(const char* kind, size_t track, std::string_view name) {
  absl::StrAppendFormat(
      &events_,
      ",\n"
      R"({"ph":"M","name":"%s","pid":%u,"tid":%u,"args":{"name":%s}})",
      kind, process_, track, JsonString(name));
}

}  // namespace kvf
