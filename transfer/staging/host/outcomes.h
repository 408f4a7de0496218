#ifndef KVFERRY_TRANSFER_STAGING_HOST_OUTCOMES_H_
#define KVFERRY_TRANSFER_STAGING_HOST_OUTCOMES_H_

#include <functional>
#include <iterator>
#include <mutex>
#include <utility>
#include <vector>

#include "transfer/staging/copy_engine.h"

namespace kvf {

// Made in advance, so that reporting them needs no heap.
inline const absl::Status& kChecksumMismatch = *new absl::Status(
    Error(KVF_CORRUPTED, "a chunk does not match its checksum"));
inline const absl::Status& kStageRefused = *new absl::Status(Error(
    KVF_CORRUPTED, "a chunk was changed on its way, and does not decrypt"));
inline const absl::Status& kMalformedChunk =
    *new absl::Status(Error(KVF_CORRUPTED, "a compressed chunk is malformed"));
inline const absl::Status& kOutOfHeap = *new absl::Status(
    Error(KVF_RESOURCE_EXHAUSTED, "out of memory while copying"));

// Carries finished jobs from an engine's threads to the loop.
class Outcomes {
 public:
  explicit Outcomes(std::function<void()> wake) : wake_(std::move(wake)) {}

  // Makes room for one more Add, which then cannot throw.
  void Expect() {
    const std::lock_guard lock(mutex_);
    if (done_.capacity() <= expected_) done_.reserve(2 * (expected_ + 1));
    ++expected_;
  }

  void Add(CopyDone done) {
    {
      const std::lock_guard lock(mutex_);
      done_.push_back(std::move(done));
    }
    wake_();
  }

  void Take(std::vector<CopyDone>& done) {
    const std::lock_guard lock(mutex_);
    done.insert(done.end(), std::make_move_iterator(done_.begin()),
                std::make_move_iterator(done_.end()));
    expected_ -= done_.size();
    done_.clear();
  }

 private:
  const std::function<void()> wake_;
  std::mutex mutex_;
  std::vector<CopyDone> done_;
  size_t expected_ = 0;  // With those that wait to be taken.
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_STAGING_HOST_OUTCOMES_H_
