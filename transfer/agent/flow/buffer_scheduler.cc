#include "transfer/agent/flow/buffer_scheduler.h"

#include <algorithm>

namespace kvf {

BufferScheduler::Taker::Taker(BufferScheduler& scheduler, Incarnation peer,
                              bool low_priority, bool paced)
    : scheduler_(scheduler),
      peer_(peer),
      low_priority_(low_priority),
      paced_(paced) {
  if (!background()) ++scheduler_.foreground_writes_;
}

BufferScheduler::Taker::~Taker() {
  if (!background()) --scheduler_.foreground_writes_;
  if (queued_) std::erase(scheduler_.lanes_.at(peer_), this);
}

void BufferScheduler::Taker::Queue() {
  if (queued_) return;
  queued_ = true;
  const auto [lane, added] = scheduler_.lanes_.try_emplace(peer_);
  if (added) scheduler_.round_.push_back(peer_);
  lane->second.push_back(this);
}

void BufferScheduler::Serve() {
  for (size_t unserved = 0; unserved < round_.size();) {
    const Incarnation peer = round_.front();
    Lane& lane = lanes_.at(peer);
    const bool served = ServeOne(lane);
    round_.pop_front();
    if (served) unserved = 0;
    if (lane.empty()) {
      lanes_.erase(peer);
    } else {
      round_.push_back(peer);
      unserved += served ? 0 : 1;
    }
  }
}

bool BufferScheduler::ServeOne(Lane& lane) {
  std::erase_if(lane, [](Taker* taker) {
    return !(taker->queued_ = taker->WantsBuffer());
  });
  for (size_t i = 0; i < lane.size(); ++i) {
    if (!MayTake(*lane[i]) || !lane[i]->TakeBuffer()) continue;
    std::rotate(lane.begin() + static_cast<ptrdiff_t>(i),
                lane.begin() + static_cast<ptrdiff_t>(i) + 1, lane.end());
    return true;
  }
  return false;
}

// A write's first buffer is easy to get. More only fill the pipe, and beyond
// two windows they would just lengthen its queue and cool the CPU's cache.
bool BufferScheduler::MayTake(const Taker& taker) const {
  const size_t peer_holds = pool_.held_by(taker.peer_);
  if (taker.buffers_held() == 0)
    return !taker.background() || 2 * peer_holds < pool_.config().peer_share;
  if (taker.paced_ || (taker.low_priority_ && foreground_writes_ > 0))
    return false;
  return peer_holds < 2 * window_;
}

}  // namespace kvf
