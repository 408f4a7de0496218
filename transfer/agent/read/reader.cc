#include "transfer/agent/read/reader.h"

#include <utility>

#include "transfer/base/check.h"

namespace kvf {
namespace {

// An eighth of what a peer keeps for the lists of all its readers.
constexpr uint64_t kListBytesPerPeer = uint64_t{32} << 20;

}  // namespace

ReadId Reader::Start(Peer& peer, ReadRequest request, const Token& reply) {
  const ReadId id = ++last_id_;
  Owner& owner = *this;
  (reads_[id] =
       std::make_shared<OutgoingRead>(id, peer, std::move(request), reply,
                                      owner, reactor_, sender_, receiver_))
      ->Start();
  return id;
}

void Reader::Cancel(ReadId id, const absl::Status& cause) {
  if (const auto found = reads_.find(id); found != reads_.end())
    found->second->End(cause);
}

void Reader::Extend(ReadId id, Time deadline) {
  if (const auto found = reads_.find(id); found != reads_.end())
    found->second->Extend(deadline);
}

void Reader::CancelAll(const absl::Status& cause) {
  for (const auto& [id, read] : reads_) read->End(cause);
}

void Reader::OnReadyToAsk(OutgoingRead& read) {
  lines_[read.peer().id()].waiting.insert(read.id());
  AskWhatFits(read.peer().id());
}

void Reader::OnEnded(OutgoingRead& read) {
  const std::shared_ptr<OutgoingRead> ended = TakeEntry(reads_, read.id());
  Line& line = lines_[read.peer().id()];
  line.waiting.erase(read.id());
  if (read.asked()) {
    --line.asked;
    line.list_bytes -= read.list_bytes();
  }
  AskWhatFits(read.peer().id());
}

void Reader::AskWhatFits(Incarnation peer) {
  Line& line = lines_.at(peer);
  while (!line.waiting.empty() && line.asked < kReadsPerPeer) {
    OutgoingRead& next = *reads_.at(*line.waiting.begin());
    if (line.asked > 0 &&
        line.list_bytes + next.list_bytes() > kListBytesPerPeer)
      break;
    line.waiting.erase(line.waiting.begin());
    ++line.asked;
    line.list_bytes += next.list_bytes();
    next.Ask();
  }
  if (line.asked == 0) lines_.erase(peer);
}

}  // namespace kvf
