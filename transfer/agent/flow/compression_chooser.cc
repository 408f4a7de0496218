#include "transfer/agent/flow/compression_chooser.h"

#include <algorithm>
#include <utility>

namespace kvf {
namespace {

// Coding costs the two sides together about one more gather, and saves under a
// third of the rest. So it cannot pay unless the rest is this many gathers.
constexpr int kLeastGathersPerEpoch = 5;
// What is in flight may have landed already, and must be a small part.
constexpr uint64_t kLeastFlightsPerEpoch = 4;
// Where the link is the limit, the rate gains all that the bytes lose. Much
// less than that could be chance.
constexpr double kLeastShareOfSaving = 0.5;
// Shorter measurements are noisy, and a pair starts slowly.
constexpr Duration kLeastEvidence = std::chrono::milliseconds(100);
constexpr double kLeastRatio = 1.05;
// A trial of the slower way costs a fraction of an epoch, so these keep its
// share to about a hundredth. A win is checked sooner, in case it was chance.
constexpr uint32_t kIntervalAfterWin = 8;
constexpr uint32_t kIntervalAfterLoss = 64;
constexpr uint32_t kLongestInterval = 256;

}  // namespace

void CompressionChooser::NoteWriteBegan(Time now) {
  Advance(now);
  ++writes_;
}

void CompressionChooser::NoteWriteEnded(Time now) {
  Advance(now);
  --writes_;
}

void CompressionChooser::NoteSent(uint64_t bytes) {
  in_flight_ += bytes;
  epoch_.most_in_flight = std::max(epoch_.most_in_flight, in_flight_);
}

void CompressionChooser::NoteLanded(const Chunk& chunk, Time now) {
  Advance(now);
  epoch_.most_in_flight = std::max(epoch_.most_in_flight, in_flight_);
  in_flight_ -= chunk.bytes;
  // It left before the last change, so the epoch begins after it.
  if (chunk.compressed != compresses()) {
    epoch_ = {};
    return;
  }
  epoch_.bytes += chunk.bytes;
  epoch_.wire_bytes += chunk.wire_bytes;
  epoch_.gather += chunk.gather;
  if (epoch_.bytes >= epoch_bytes_ &&
      epoch_.bytes >= kLeastFlightsPerEpoch * epoch_.most_in_flight &&
      epoch_.busy > Duration::zero())
    Conclude(std::exchange(epoch_, {}));
}

void CompressionChooser::Advance(Time now) {
  if (writes_ > 0) epoch_.busy += now - counted_until_;
  counted_until_ = now;
}

void CompressionChooser::Conclude(const Epoch& epoch) {
  if (std::exchange(on_trial_, false)) return Judge(epoch);
  if (recent_.size() == kRemembered) recent_.erase(recent_.begin());
  recent_.push_back(epoch);
  if (until_trial_ > 0) --until_trial_;
  on_trial_ = settled_on_ ? until_trial_ == 0 || epoch.ratio() < kLeastRatio
                          : until_trial_ == 0 && IsWorthATrial();
}

// Chance only ever slows an epoch, and compression gets no benefit of a doubt.
void CompressionChooser::Judge(const Epoch& trial) {
  const Epoch& compressed = settled_on_ ? recent_.back() : trial;
  const Epoch& plain = settled_on_ ? trial : Fastest();
  const double least_gain = 1 + kLeastShareOfSaving * (compressed.ratio() - 1);
  const bool pays = compressed.ratio() >= kLeastRatio &&
                    compressed.rate() >= least_gain * plain.rate();
  const uint32_t least = pays ? kIntervalAfterWin : kIntervalAfterLoss;
  until_trial_ = interval_ = std::clamp(pays == settled_on_ ? 4 * interval_ : 0,
                                        least, kLongestInterval);
  if (std::exchange(settled_on_, pays) != pays) recent_.clear();
}

bool CompressionChooser::IsWorthATrial() const {
  Duration evidence{};
  for (const Epoch& epoch : recent_) evidence += epoch.busy;
  return (recent_.size() == kRemembered || evidence >= kLeastEvidence) &&
         Fastest().busy >= kLeastGathersPerEpoch * Fastest().gather;
}

const CompressionChooser::Epoch& CompressionChooser::Fastest() const {
  return *std::ranges::max_element(recent_, {}, &Epoch::rate);
}

}  // namespace kvf
