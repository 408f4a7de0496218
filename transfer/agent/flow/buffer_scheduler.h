#ifndef KVFERRY_TRANSFER_AGENT_FLOW_BUFFER_SCHEDULER_H_
#define KVFERRY_TRANSFER_AGENT_FLOW_BUFFER_SCHEDULER_H_

#include <cstddef>
#include <deque>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "transfer/protocol/messages.h"
#include "transfer/staging/pool.h"

namespace kvf {

// Deals one pool's buffers, a chunk at a time: round the peers, and for each
// peer round its writes. So a small write never queues behind a large one.
class BufferScheduler {
 public:
  // A write, for as long as it lives. It is not destroyed during Serve().
  class Taker {
   public:
    Taker(BufferScheduler& scheduler, Incarnation peer, bool low_priority,
          bool paced);
    Taker(const Taker&) = delete;
    Taker& operator=(const Taker&) = delete;

   protected:
    virtual ~Taker();

    // Joins the round, if it is not in it.
    void Queue();

    virtual bool WantsBuffer() const = 0;
    virtual size_t buffers_held() const = 0;
    // Returns false if it could not have one now.
    virtual bool TakeBuffer() = 0;

   private:
    friend class BufferScheduler;

    bool background() const { return low_priority_ || paced_; }

    BufferScheduler& scheduler_;
    Incarnation peer_;
    bool low_priority_;
    bool paced_;
    bool queued_ = false;
  };

  BufferScheduler(const Pool& pool, size_t window)
      : pool_(pool), window_(window) {}

  // Deals until no write can take a buffer.
  void Serve();

 private:
  using Lane = std::vector<Taker*>;

  bool ServeOne(Lane& lane);
  bool MayTake(const Taker& taker) const;

  const Pool& pool_;
  size_t window_;
  absl::node_hash_map<Incarnation, Lane> lanes_;
  std::deque<Incarnation> round_;  // Each key of `lanes_`, once.
  size_t foreground_writes_ = 0;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_FLOW_BUFFER_SCHEDULER_H_
