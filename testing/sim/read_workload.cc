#include <deque>
#include <utility>

#include "testing/sim/workload.h"
#include "transfer/agent/write/standing_grant.h"

namespace kvf::sim {
namespace {

constexpr uint64_t kRegion = 1;
// It leaves the owner time to hear of a longer one.
constexpr Duration kShortDeadline = milliseconds(600);

class Reads final : public Workload {
 public:
  Reads(Cluster& cluster, const ReadPlan& plan)
      : cluster_(cluster),
        schedule_(cluster.world().schedule),
        plan_(plan),
        owner_(cluster.rank(plan.owner)),
        reader_(cluster.rank(plan.reader)),
        length_(1 + schedule_.Below(plan.bytes)),
        source_(owner_.TakeScratch(length_)),
        readable_(!schedule_.OneIn(12)),
        closes_early_(schedule_.OneIn(3)) {
    owner_.Post([this] { OpenGrant(); });
  }

  void CheckAtRest() override {
    for (const Attempt& attempt : attempts_)
      schedule_.Require(attempt.ended || reader_.life().dead,
                        "promise 5: a read has no outcome");
    schedule_.Require(!grant_ || owner_.life().dead,
                      "promise 5: a readable grant never closed");
  }

 private:
  struct Attempt {
    size_t destination = 0;
    Time deadline;
    bool disturbed = false;
    bool ended = false;
  };

  // The bytes are there only once it has fired, so an early gather is caught.
  class Offering final : public Fence {
   public:
    Offering(Reads& reads, std::shared_ptr<Fence> fence)
        : reads_(reads), fence_(std::move(fence)) {}
    std::optional<absl::Status> Poll() override {
      std::optional<absl::Status> fired = fence_->Poll();
      if (fired) reads_.Offer();
      return fired;
    }

   private:
    Reads& reads_;
    std::shared_ptr<Fence> fence_;
  };

  void Offer() {
    schedule_.Require(!closed_, "promise 2: a closed grant's fence was polled");
    for (size_t i = 0; readable_ && i < length_; ++i)
      owner_.shadow().Offer(source_ + i, ByteAt(i));
  }

  uint8_t ByteAt(size_t index) const { return (source_ + index) * 167 >> 1; }

  void OpenGrant() {
    const kvf_span span{kRegion, source_, length_};
    const RegionTable regions{
        {kRegion,
         {reinterpret_cast<uint64_t>(owner_.shadow().data()),
          source_ + length_}}};
    std::shared_ptr<Fence> ready = owner_.MaybeFence();
    if (!ready) Offer();
    token_ = owner_.engine().NewToken();
    grant_ = std::make_unique<StandingGrant>(
        owner_.engine().receiver(), owner_.engine().reactor(), token_,
        std::make_shared<GrantedRanges>(
            GrantedRanges::Create({&span, 1}, regions).value()),
        ready ? std::make_shared<Offering>(*this, ready) : nullptr,
        Access{.write = !readable_, .read = readable_});
    for (uint64_t reads = 1 + schedule_.Below(3); reads > 0; --reads) {
      schedule_.After(schedule_.UpTo(milliseconds(10)),
                      [this] { reader_.Post([this] { Start(); }); });
    }
    schedule_.After(
        closes_early_ ? schedule_.UpTo(milliseconds(20)) : 3 * plan_.timeout,
        [this] { owner_.Post([this] { CloseGrant(); }); });
  }

  void CloseGrant() {
    grant_->Close(absl::OkStatus(), [this, began = schedule_.now()] {
      schedule_.Require(schedule_.now() <= owner_.LatestOutcome(began),
                        "promise 2: a close waited for more than copies");
      for (size_t i = 0; i < length_; ++i) owner_.shadow().Reclaim(source_ + i);
      closed_ = true;
      grant_ = nullptr;
    });
  }

  void Start() {
    Engine& engine = reader_.engine();
    Attempt& attempt = attempts_.emplace_back(reader_.TakeScratch(length_));
    // One span a byte, backwards, is a list too long for CONTROL.
    const bool backwards = schedule_.OneIn(4);
    std::vector<kvf_span> spans;
    if (!backwards) spans.push_back({kRegion, source_, length_});
    for (size_t i = 0; i < length_; ++i) {
      const size_t from = backwards ? length_ - 1 - i : i;
      if (backwards) spans.push_back({kRegion, source_ + from, 1});
      reader_.shadow().Expect(attempt.destination + i, ByteAt(from));
    }
    const bool hasty = schedule_.OneIn(8);
    const bool extended = !hasty && plan_.healthy && schedule_.OneIn(6);
    attempt.disturbed = hasty;
    attempt.deadline =
        schedule_.now() + (hasty      ? schedule_.UpTo(milliseconds(5))
                           : extended ? kShortDeadline
                                      : plan_.timeout);
    const Extent bytes{reinterpret_cast<uint64_t>(reader_.shadow().data()) +
                           attempt.destination,
                       length_};
    const ReadId id = engine.reader().Start(
        *engine.peers().Add(owner_.engine().identity().encoded_info).value(),
        {.token = token_,
         .source = WriteHeader::Make(Pack({spans.data(), spans.size()}), false,
                                     "", engine.identity().authenticator),
         .destination = std::make_shared<CopyList>(
             kvf_memory{}, std::vector{bytes}, std::vector<Pattern>()),
         .ready = reader_.MaybeFence(),
         // So that it outlasts its first deadline.
         .bytes_per_second = extended && length_ > 256 ? length_ * 3 / 2 : 0,
         .deadline = attempt.deadline,
         .done = [this, &attempt](
                     const Outcome& outcome) { Finish(attempt, outcome); }},
        engine.NewToken());
    if (extended) {
      Later(attempt, [this, &attempt, id](Reader& reader) {
        reader.Extend(id, attempt.deadline = schedule_.now() + plan_.timeout);
      });
    } else if (schedule_.OneIn(6)) {
      attempt.disturbed = true;
      Later(attempt, [id](Reader& reader) {
        reader.Cancel(id, Error(KVF_CANCELLED, "user"));
      });
    }
  }

  void Later(const Attempt& attempt, std::function<void(Reader&)> action) {
    schedule_.After(schedule_.UpTo(milliseconds(5)), [this, &attempt, action] {
      reader_.Post([this, &attempt, action] {
        if (!attempt.ended) action(reader_.engine().reader());
      });
    });
  }

  void Finish(Attempt& attempt, const Outcome& outcome) {
    const kvf_code code = CodeOf(outcome.status);
    ++cluster_.outcomes()[code];
    schedule_.Require(!std::exchange(attempt.ended, true),
                      "promise 5: a read has two outcomes");
    schedule_.Require(
        schedule_.now() <= reader_.LatestOutcome(attempt.deadline),
        "promise 5: a read outlived its deadline");
    const kvf_code due = !HaveFeature(owner_, reader_, Feature::kReads)
                             ? KVF_UNSUPPORTED
                         : readable_ ? KVF_OK
                                     : KVF_NOT_GRANTED;
    schedule_.Require(code != KVF_OK || due == KVF_OK,
                      "promise 4: a read that was not allowed succeeded");
    schedule_.Require(code == due || !plan_.healthy || attempt.disturbed ||
                          (closes_early_ && code == KVF_NOT_GRANTED),
                      "promise 6: a read failed with no fault of its own: ",
                      outcome.status.message());
    for (size_t i = 0; i < length_; ++i) {
      schedule_.Require(
          code != KVF_OK || reader_.shadow().landed(attempt.destination + i),
          "promise 1: a read succeeded with bytes missing");
      reader_.shadow().Reclaim(attempt.destination + i);
    }
  }

  Cluster& cluster_;
  Schedule& schedule_;
  ReadPlan plan_;
  Node& owner_;
  Node& reader_;
  size_t length_;
  size_t source_;
  bool readable_;
  bool closes_early_;
  Token token_{};
  std::unique_ptr<StandingGrant> grant_;
  bool closed_ = false;
  std::deque<Attempt> attempts_;
};

}  // namespace

std::unique_ptr<Workload> StartReads(Cluster& cluster, const ReadPlan& plan) {
  return std::make_unique<Reads>(cluster, plan);
}

}  // namespace kvf::sim
