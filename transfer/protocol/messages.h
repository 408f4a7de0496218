// The transfer layer's messages other than DATA, free of their encoding.
#ifndef KVFERRY_TRANSFER_PROTOCOL_MESSAGES_H_
#define KVFERRY_TRANSFER_PROTOCOL_MESSAGES_H_

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "transfer/base/status.h"
#include "transfer/base/time.h"

namespace kvf {

// One life of one agent: random, so that a restarted peer is a new peer.
using Incarnation = uint64_t;
// Counts up from 1 over all of a sender's writes.
using TransferId = uint64_t;
using Token = std::array<uint8_t, 16>;

// The most writes that an agent has announced to one peer at a time.
inline constexpr size_t kWritesPerPeer = 64;
// The same, for a pair with Feature::kManyWrites.
inline constexpr size_t kManyWritesPerPeer = 512;
// The most chunks of one write that may be credited at a time.
inline constexpr size_t kMaxWindow = 256;
// The most devices of one backend, and the most rails between two agents.
inline constexpr size_t kMaxDevices = 16;
inline constexpr size_t kMaxRails = 2 * kMaxDevices;
// In a credit, in place of a memory: an earlier attempt delivered that chunk.
inline constexpr uint64_t kAlreadyArrived = 0;

// Why a generation of the connections to a peer ended.
enum class Retirement : uint8_t {
  kByPeer,    // It has begun another, so it lives.
  kBroken,    // A rail failed or fell silent, and the peer may well live.
  kPeerLost,  // Silence on all rails, or connections refused time after time.
};

// The sender's earlier writes to this peer that are still running, ascending.
// All its other earlier writes are over, and must land no more.
using LiveTransfers = std::vector<TransferId>;

// Bytes that are handed on without a copy.
class SharedBytes {
 public:
  SharedBytes() = default;
  SharedBytes(const std::shared_ptr<const void>& keeper, std::string_view bytes)
      : data_(keeper, std::to_address(bytes.begin())), size_(bytes.size()) {}
  explicit SharedBytes(std::string bytes) {
    const auto kept = std::make_shared<const std::string>(std::move(bytes));
    *this = {kept, *kept};
  }

  explicit operator bool() const { return data_ != nullptr; }
  const std::shared_ptr<const char>& data() const { return data_; }
  size_t size() const { return size_; }
  std::string_view view() const { return {data_.get(), size_}; }

 private:
  std::shared_ptr<const char> data_;
  size_t size_ = 0;
};

// Makes a write of no bytes a request to read: its header then names the
// source, and the peer answers with a write of those bytes.
struct Read {
  Token reply{};  // Of the reader's grant for the answer.
  uint64_t bytes = 0;
  uint64_t bytes_per_second = 0;
  // It names no source, and only moves the deadline of the answer to `reply`.
  bool extends = false;
};

struct Control {
  LiveTransfers live;
  bool retry = false;  // An earlier attempt went over a connection that broke.
  Token token{};
  uint64_t payload_bytes = 0;
  uint64_t chunk_bytes = 0;
  Duration timeout{};
  bool low_priority = false;
  bool paced = false;

  // The header is the destination (packed descriptors or a label), then the
  // notice. It is here, or else it comes as chunks and its digest is here.
  bool labelled = false;
  uint64_t destination_bytes = 0;
  uint64_t destination_weight = 0;
  uint64_t notice_bytes = 0;
  std::string header;
  std::string header_digest;

  bool checksum = false;
  // Set if the whole payload rides along, in place of the only chunk.
  SharedBytes payload;
  uint64_t payload_checksum = 0;
  // So are the header and the payload, here or in chunks.
  bool encrypted = false;
  // A chunk of the payload that has another length than its own is compressed.
  bool may_compress = false;
  uint64_t scope = 0;  // If not 0, the receiver must have it open.
  std::optional<Read> read;

  uint64_t header_bytes() const { return destination_bytes + notice_bytes; }
  uint64_t streamed_header_bytes() const {
    return header.empty() ? header_bytes() : 0;
  }
};

// Receives are posted for consecutive chunks, into these registered memories.
struct Credit {
  uint64_t first_chunk = 0;
  absl::InlinedVector<uint64_t, 4> memories;
  // Of each chunk's tag, as far as the last that is not 0: see TagOf.
  std::vector<uint32_t> tag_salts;
  // Where each chunk is awaited, likewise.
  std::vector<uint32_t> rails;
};

struct Ready {
  absl::Status refusal;
  Credit credit;
};

// Every byte has landed.
struct Result {};

struct Abort {
  bool from_sender = false;
  absl::Status cause;
  uint64_t chunks_sent = 0;  // From the sender: no more follow.
  LiveTransfers live;
};

struct AbortAck {
  bool from_sender = false;
  uint64_t chunks_sent = 0;
};

struct Extend {
  Duration timeout{};
};

struct Ping {
  bool wants_reply = false;
  // Its sender has had no answer on this rail, so it shows no more than that
  // one direction works.
  bool probe = false;
};

// A message of a later release.
struct Unknown {};

using MessageBody = std::variant<Unknown, Control, Ready, Credit, Result, Abort,
                                 AbortAck, Extend, Ping>;

struct Envelope {
  Incarnation source = 0;
  Incarnation target = 0;
  uint64_t generation = 0;
  TransferId transfer = 0;
  std::string hello;
  MessageBody body;
  uint32_t rail = 0;  // That carries it.
  // The source's info has an exchange key, unless someone has cut that out.
  bool can_encrypt = false;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_PROTOCOL_MESSAGES_H_
