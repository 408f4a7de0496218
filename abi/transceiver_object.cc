#include "abi/transceiver_object.h"

#include <cstring>
#include <map>

#include "abi/boundary.h"
#include "transfer/base/text.h"
#include "transfer/plan/limits.h"

namespace kvf {

// A refusal is not remembered, as the caller may make the memory writable.
absl::Status CheckWritable(TransceiverObject& rank) {
  if (rank.known_writable) return absl::OkStatus();
  std::vector<Extent> tensors;
  for (const Region& tensor : rank.cache->tensors())
    tensors.push_back({tensor.address, tensor.length});
  KVF_RETURN_IF_ERROR(
      rank.node->agent().CheckWritable(rank.cache->memory(), tensors));
  rank.known_writable = true;
  return absl::OkStatus();
}

absl::StatusOr<std::string> ReadName(const char* id) {
  KVF_RETURN_IF_ERROR(NotNull(id, "id"));
  const size_t length = std::strlen(id);
  if (length == 0 || length > kMaxIdBytes)
    return Invalid("an id or a key has 1 to ", kMaxIdBytes,
                   " bytes, a fixed limit, and this one has ", length);
  return std::string(id, length);
}

absl::StatusOr<std::string> ReadAddress(const char* text) {
  KVF_RETURN_IF_ERROR(NotNull(text, "a peer's address"));
  KVF_ASSIGN_OR_RETURN(const HostPort peer, ParseHostPort(text));
  if (peer.port == 0)
    return Invalid("the address ", Quoted(text), " has no port");
  return peer.ToString();
}

absl::Status ReadPeers(const kvf_receive_args& args, ReceiveSpec& spec) {
  if (args.peer_count == 0 || args.peer_count > kMaxPeers)
    return Invalid("peers lists 1 to ", kMaxPeers,
                   " addresses, a fixed limit, not ", args.peer_count);
  KVF_ASSIGN_OR_RETURN(const auto given,
                       ArrayOf(args.peers, args.peer_count, "peers"));
  std::map<std::string, Incarnation> peers;
  for (size_t i = 0; i < given.size(); ++i) {
    KVF_ASSIGN_OR_RETURN(std::string peer, ReadAddress(given[i]));
    const Incarnation offered_by =
        args.incarnations != nullptr ? args.incarnations[i] : 0;
    if (!peers.emplace(std::move(peer), offered_by).second)
      return Invalid("peers lists ", Quoted(given[i]), " twice");
  }
  for (const auto& [peer, offered_by] : peers) {
    spec.peers.push_back(peer);
    spec.incarnations.push_back(offered_by);
  }
  return absl::OkStatus();
}

Op::Controls ControlsOf(Session* session) {
  return {[session](const absl::Status& cause) { session->Cancel(cause); },
          [session](Time deadline) { session->Extend(deadline); }};
}

}  // namespace kvf
