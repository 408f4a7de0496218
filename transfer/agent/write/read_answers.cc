#include "transfer/agent/write/read_answers.h"

#include <utility>

#include "transfer/agent/write/incoming_header.h"
#include "transfer/base/check.h"
#include "transfer/protocol/codec.h"

namespace kvf {
namespace {

// The answers to reads that were given up may linger beside the live ones.
constexpr size_t kMostOwedToPeer = 16 * kReadsPerPeer;

}  // namespace

absl::Status ReadAnswers::Begin(Peer& peer, Request request) {
  const Control& control = request.control;
  const Read& read = control.read.value();
  const Key key{control.token, peer.id(), read.reply};
  const Time deadline = reactor_.now() + control.timeout;
  const auto known = answers_.find(key);
  if (read.extends) {
    if (known != answers_.end()) sender_.Extend(known->second.write, deadline);
    return absl::OkStatus();
  }
  if (known != answers_.end())
    return Error(KVF_ID_REUSED, "that read is being answered already");
  KVF_RETURN_IF_ERROR(CheckSameSize(request.source->bytes(), read.bytes));
  KVF_RETURN_IF_ERROR(CheckRoom(peer.id(), request.list_bytes));

  WriteRequest write = Addressed(read.reply, kReadData, "");
  write.source = std::move(request.source);
  write.ready = std::move(request.ready);
  if (read.bytes_per_second > 0)
    write.pacer = std::make_shared<Pacer>(read.bytes_per_second);
  write.low_priority = control.low_priority;
  write.deadline = deadline;
  write.done = [this, key](const Outcome& outcome) {
    OnEnded(key, outcome.status);
  };
  ++owed_[peer.id()];
  AccountOf(request.list_bytes) += request.list_bytes;
  answers_[key] = {std::make_unique<Peer::Hold>(peer), request.list_bytes,
                   sender_.Start(peer, std::move(write))};
  return absl::OkStatus();
}

void ReadAnswers::Stop(const Token& grant, const absl::Status& cause) {
  for (auto answer = answers_.lower_bound({grant, 0, Token{}});
       answer != answers_.end() && std::get<0>(answer->first) == grant;
       ++answer)
    sender_.Cancel(answer->second.write, cause);
}

bool ReadAnswers::Uses(const Token& grant) const {
  const auto first = answers_.lower_bound({grant, 0, Token{}});
  return first != answers_.end() && std::get<0>(first->first) == grant;
}

// One list that is over the whole budget may be held beside it.
absl::Status ReadAnswers::CheckRoom(Incarnation reader,
                                    uint64_t list_bytes) const {
  if (const auto owed = owed_.find(reader);
      owed != owed_.end() && owed->second >= kMostOwedToPeer) {
    return Error(KVF_RESOURCE_EXHAUSTED, owed->second,
                 " reads of this reader are still being answered, and the "
                 "fixed limit is ",
                 kMostOwedToPeer);
  }
  const bool alone = list_bytes > most_list_bytes_;
  if (alone ? oversized_bytes_ == 0
            : list_bytes_ + list_bytes <= most_list_bytes_)
    return absl::OkStatus();
  return Error(KVF_RESOURCE_EXHAUSTED,
               "the lists of the reads that are being answered would take ",
               (alone ? oversized_bytes_ : list_bytes_) + list_bytes,
               " bytes, and the fixed limit is ", most_list_bytes_,
               "; have fewer long lists under way at once");
}

WriteRequest ReadAnswers::Addressed(const Token& reply, std::string_view label,
                                    std::string_view notice) const {
  return {.token = reply,
          .source = NoBytes(),
          .header = WriteHeader::Make({std::string(label)}, true, notice,
                                      self_.authenticator)};
}

// A write that fails before it is announced says nothing, and its reader would
// wait for the deadline. When this agent closes, the reader notices by itself.
void ReadAnswers::OnEnded(const Key& key, const absl::Status& status) {
  const auto& [grant, reader, reply] = key;
  const Answer answer = TakeEntry(answers_, key);
  AccountOf(answer.list_bytes) -= answer.list_bytes;
  if (status.ok() || sender_.closing()) {
    Uncount(reader);
  } else {
    Peer& peer = answer.reader->peer();
    WriteRequest news = Addressed(reply, kReadFailure, EncodeFailure(status));
    news.deadline = reactor_.now() + peer.settle_timeout();
    news.done = [this, id = reader](const Outcome&) { Uncount(id); };
    sender_.Start(peer, std::move(news));
  }
  if (!Uses(grant)) on_idle_(grant);
}

void ReadAnswers::Uncount(Incarnation reader) {
  if (--owed_.at(reader) == 0) owed_.erase(reader);
}

}  // namespace kvf
