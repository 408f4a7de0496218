#ifndef KVFERRY_TESTING_SIM_SCHEDULE_H_
#define KVFERRY_TESTING_SIM_SCHEDULE_H_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "transfer/base/executor.h"
#include "transfer/base/status.h"
#include "transfer/base/time.h"

namespace kvf::sim {

using std::chrono::microseconds;
using std::chrono::milliseconds;

// A virtual clock, its events, and the one source of chance.
class Schedule {
 public:
  explicit Schedule(uint64_t seed) : state_(seed) {}

  // SplitMix64.
  uint64_t Next() {
    uint64_t z = state_ += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
  }
  uint64_t Below(uint64_t limit) { return Next() % limit; }
  bool OneIn(uint64_t chances) { return Below(chances) == 0; }
  Duration UpTo(Duration most) { return Duration(Below(most.count() + 1)); }
  // Mostly short and sometimes long, so that things overtake each other.
  Duration Delay() {
    return UpTo(OneIn(8) ? kLongestDelay : microseconds(200));
  }
  static constexpr Duration kLongestDelay = milliseconds(3);

  Time now() const { return now_; }
  void At(Time when, Task task) {
    events_.emplace(std::max(when, now_), std::move(task));
  }
  void After(Duration delay, Task task) { At(now_ + delay, std::move(task)); }
  void Soon(Task task) { After(Delay(), std::move(task)); }
  bool RunOne() {
    if (events_.empty()) return false;
    auto event = events_.extract(events_.begin());
    now_ = event.key();
    event.mapped()();
    return true;
  }
  void Clear() { events_.clear(); }

  // The first broken promise ends the run.
  template <typename... Pieces>
  void Require(bool kept, const Pieces&... otherwise) {
    if (!kept && !violation_)
      violation_ =
          absl::StrCat(otherwise..., ", at ", ToSeconds(now_ - kStart), " s");
  }
  const std::optional<std::string>& violation() const { return violation_; }

 private:
  static constexpr Time kStart{std::chrono::hours(1)};

  uint64_t state_;
  Time now_ = kStart;
  std::multimap<Time, Task> events_;
  std::optional<std::string> violation_;
};

// What the fakes know of a process.
struct Life {
  bool dead = false;
  // Its backend, plane, memory and copy engine fail now and then.
  bool stormy = false;
  Time frozen_until;
  std::function<void()> wake;
};

// What the whole world is like in one run. Even a calm one delays, reorders,
// repeats, refuses for the moment, and loses session messages.
struct Weather {
  bool stormy = false;  // Some ranks are.
  // No rank is at fault, but links are reset, cut and forgotten. All work must
  // survive that.
  bool rough_links = false;
  // No rank is of the first release, which cannot bear a link that falls
  // silent.
  bool all_resume = false;
  bool shared_staging = false;
  // As on TCP, a chunk moves only while its receiver runs.
  bool receiver_pulls = false;
  // As on the tcp backend, one side's connection carries both directions.
  bool one_way = false;
  bool repeats_chunks = true;
  // Every rank checks sums, or encrypts, so a storm may also flip bits.
  bool checksums = false;
  bool encrypted = false;
  // Every rank can encrypt, but need not over RDMA, which a storm may take
  // away.
  bool rdma = false;
  uint32_t tag_bits = 0;
  uint64_t message_bytes = 0;

  // Whether a stray chunk could match a receive, which must then fail.
  bool strays_match() const {
    return tag_bits < 32 && (stormy || repeats_chunks);
  }
};

}  // namespace kvf::sim

#endif  // KVFERRY_TESTING_SIM_SCHEDULE_H_
