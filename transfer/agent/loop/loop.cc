#include "transfer/agent/loop/loop.h"

#include <pthread.h>

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "transfer/agent/loop/spinner.h"
#include "transfer/base/thread.h"

namespace kvf {
namespace {

// The answer to a message usually comes sooner than a sleep and a wake-up take.
constexpr Duration kSpin = std::chrono::microseconds(250);
constexpr int kStepsPerThoroughStep = 32;
// Enough to gather a small write, send it, and see the send complete.
constexpr int kMostSettlingSteps = 4;
constexpr Duration kLongestSettling = std::chrono::microseconds(100);

// A caller may be on a fiber, whose stack is too small for the copies and for
// the backends' libraries.
bool HasRoomyStack() {
  constexpr size_t kNeeded = 512 << 10;
  thread_local const std::span<const std::byte> stack = [] {
    PrepareToThrow();
    void* low = nullptr;
    size_t size = 0;
    if (pthread_attr_t own; pthread_getattr_np(pthread_self(), &own) == 0) {
      pthread_attr_getstack(&own, &low, &size);
      pthread_attr_destroy(&own);
    }
    return std::span(static_cast<const std::byte*>(low), size);
  }();
  const uintptr_t left =
      reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) -
      reinterpret_cast<uintptr_t>(stack.data());
  return left >= kNeeded && left < stack.size();
}

}  // namespace

// A caller's hold on the loop, if it was free. It leaves things as the sleeping
// thread had them, or else wakes that.
class Loop::Loan {
 public:
  explicit Loan(Loop& loop) : loop_(loop), turn_(loop.turn_, std::defer_lock) {
    if (loop_.owner_is_waiting_ || !turn_.try_lock()) return;
    loop_.in_use_.clear();
    if (loop_.sleepers_goal_ == nullptr || (*loop_.sleepers_goal_)() ||
        !Attempt([this] { return loop_.work_.ListInUse(loop_.in_use_); })) {
      if (loop_.fault_) loop_.mailbox_.Wake();
      turn_.unlock();
      return;
    }
    loop_.mailbox_.Rouse();
  }
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;

  ~Loan() {
    if (!turn_) return;
    const bool may_sleep_on = Attempt([this] {
      const std::optional<Time> due = loop_.work_.PrepareToSleep(false, {});
      return due && *due >= loop_.sleeps_until_ && !(*loop_.sleepers_goal_)();
    });
    if (muted_) Listen(EPOLLIN);
    if (!loop_.mailbox_.Doze() || !may_sleep_on || !settled_)
      loop_.mailbox_.Wake();
  }

  explicit operator bool() const { return turn_.owns_lock(); }
  bool recalled() const { return loop_.owner_is_waiting_ || outdated_; }

  // What comes from now on is for this caller, and does not wake the sleeper.
  void Mute() {
    muted_ = true;
    Listen(0);
  }

  // Returns whether there was anything to do.
  bool Step() {
    if (outdated_) return false;
    const bool moved = Attempt([this] { return loop_.work_.Step(false); });
    outdated_ =
        loop_.fault_ || (moved && !Attempt([this] { return TermsHold(); }));
    settled_ = !moved;
    return moved;
  }

  // A few more steps usually find the end of the work, and spare a wake-up.
  void TryToSettle() {
    const Time stop = Clock::now() + kLongestSettling;
    for (int steps = 1; Step(); ++steps) {
      if (steps == kMostSettlingSteps || Clock::now() >= stop) return;
    }
  }

 private:
  // A step may have begun the close, or changed what is in use.
  bool TermsHold() {
    loop_.now_in_use_.clear();
    return !(*loop_.sleepers_goal_)() &&
           loop_.work_.ListInUse(loop_.now_in_use_) &&
           loop_.now_in_use_ == loop_.in_use_;
  }

  // An exception is for the loop's own thread to deal with.
  bool Attempt(absl::FunctionRef<bool()> body) noexcept {
    try {
      return !loop_.fault_ && body();
    } catch (const std::exception&) {
      loop_.fault_ = std::current_exception();
      return false;
    }
  }

  // Changing a member allocates nothing, so it cannot fail.
  void Listen(uint32_t events) {
    for (const int descriptor : loop_.in_use_)
      loop_.watched_.Change(descriptor, 0, events).IgnoreError();
  }

  Loop& loop_;
  std::unique_lock<std::mutex> turn_;
  bool muted_ = false;
  bool settled_ = true;
  bool outdated_ = false;
};

absl::Status Loop::Watch(int descriptor) {
  return descriptor < 0 ? absl::OkStatus() : watched_.Add(descriptor, 0);
}

void Loop::RunUntil(const std::function<bool()>& finished, Time limit) {
  std::unique_lock turn(turn_);
  Time last_work = Clock::now();
  for (int steps = 0; !finished(); ++steps) {
    const bool moved = work_.Step(steps % kStepsPerThoroughStep == 0);
    steps %= kStepsPerThoroughStep;
    const Time now = Clock::now();
    if (now >= limit) return;
    if (moved) last_work = now;
    if (moved || finished()) continue;
    if (now - last_work < kSpin && !IsWantedByCaller() && SpinOnce(now))
      continue;
    steps = -1;
    if (const auto due = work_.PrepareToSleep(true, now - last_work))
      Sleep(turn, finished, std::min(limit, *due));
  }
}

bool Loop::IsWantedByCaller() {
  in_use_.clear();
  return waiting_callers_ > 0 && work_.ListInUse(in_use_);
}

void Loop::Sleep(std::unique_lock<std::mutex>& turn,
                 const std::function<bool()>& goal, Time until) {
  std::vector<pollfd> descriptors{{watched_.fd(), POLLIN, 0}};
  descriptors.reserve(direct_.size() + 2);
  for (const int descriptor : direct_)
    descriptors.push_back({descriptor, POLLIN, 0});
  if (mailbox_.Doze()) {
    sleepers_goal_ = &goal;
    sleeps_until_ = until;
    turn.unlock();
    mailbox_.Sleep(std::move(descriptors), until);
    owner_is_waiting_ = true;
    turn.lock();
    owner_is_waiting_ = false;
    sleepers_goal_ = nullptr;
  }
  mailbox_.Rouse();
  if (fault_) std::rethrow_exception(fault_);
}

bool Loop::Begin(Task task) {
  if (!HasRoomyStack()) return mailbox_.Post(std::move(task));
  Loan loan(*this);
  if (!mailbox_.Post(std::move(task))) return false;
  if (loan) loan.TryToSettle();
  return true;
}

void Loop::HelpUntil(absl::FunctionRef<bool()> finished, Time limit) {
  Time now = Clock::now();
  if (finished() || now >= limit) return;
  const int borrows = HasRoomyStack() ? 1 : 0;
  waiting_callers_ += borrows;
  const absl::Cleanup leave = [&] { waiting_callers_ -= borrows; };

  Time last_work = now;
  const auto spin = [&] {
    now = Clock::now();
    return !finished() && now < std::min(limit, last_work + kSpin) &&
           SpinOnce(now);
  };
  do {
    if (borrows == 0) continue;
    Loan loan(*this);
    if (!loan) continue;
    loan.Mute();
    while (!loan.recalled()) {
      if (!loan.Step()) {
        if (!spin()) return;
      } else if (last_work = Clock::now(); finished() || last_work >= limit) {
        return loan.TryToSettle();
      }
    }
  } while (spin());
}

}  // namespace kvf
