#ifndef KVFERRY_TRANSFER_AGENT_WRITE_LANDING_REPORT_H_
#define KVFERRY_TRANSFER_AGENT_WRITE_LANDING_REPORT_H_

#include <deque>

#include "transfer/agent/flow/compression_chooser.h"
#include "transfer/agent/loop/reactor.h"

namespace kvf {

// Tells a peer's chooser of one write, for as long as this lives. Nothing says
// when a chunk has landed, but the credit for one a window later implies it.
class LandingReport {
 public:
  LandingReport(CompressionChooser& chooser, const Reactor& reactor,
                size_t window)
      : chooser_(chooser), reactor_(reactor), window_(window) {
    chooser_.NoteWriteBegan(reactor_.now());
  }
  LandingReport(const LandingReport&) = delete;
  LandingReport& operator=(const LandingReport&) = delete;
  ~LandingReport() {
    for (const auto& chunk : in_flight_) chooser_.NoteLost(chunk.bytes);
    chooser_.NoteWriteEnded(reactor_.now());
  }

  void NoteGathered(const CompressionChooser::Chunk& chunk) {
    LandAllBut(window_ - 1);
    in_flight_.push_back(chunk);
    chooser_.NoteSent(chunk.bytes);
  }
  void NoteSuccess() { LandAllBut(0); }

 private:
  void LandAllBut(size_t count) {
    for (; in_flight_.size() > count; in_flight_.pop_front())
      chooser_.NoteLanded(in_flight_.front(), reactor_.now());
  }

  CompressionChooser& chooser_;
  const Reactor& reactor_;
  size_t window_;
  std::deque<CompressionChooser::Chunk> in_flight_;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_WRITE_LANDING_REPORT_H_
