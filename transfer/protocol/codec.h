// Encodes and decodes messages. Whatever is decoded has come from a peer.
#ifndef KVFERRY_TRANSFER_PROTOCOL_CODEC_H_
#define KVFERRY_TRANSFER_PROTOCOL_CODEC_H_

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "transfer/protocol/agent_info.h"
#include "transfer/protocol/authenticator.h"
#include "transfer/protocol/messages.h"

namespace kvf {

// No frame is longer than this plus its hello, header and payload.
inline constexpr size_t kFrameOverheadBytes = 1536;
// What each live write beyond kWritesPerPeer may add to that.
inline constexpr size_t kLiveTransferBytes = 10;

// As a write's notice. What is decoded is never OK.
std::string EncodeFailure(const absl::Status& failure);
absl::Status DecodeFailure(std::string_view bytes);

std::string EncodeAgentInfo(const AgentInfo& info);
// The same, with a signature if it has an exchange key.
std::string EncodeAgentInfo(const AgentInfo& info,
                            const Authenticator& authenticator);
bool IsSignedAgentInfo(std::string_view bytes,
                       const Authenticator& authenticator);
// Another major version is KVF_WRONG_VERSION.
absl::StatusOr<AgentInfo> DecodeAgentInfo(std::string_view bytes);

// Returns the length of the frame that it wrote to `out`.
absl::StatusOr<size_t> EncodeFrame(const Envelope& envelope,
                                   const Authenticator& authenticator,
                                   std::span<std::byte> out);
// Takes the first frame off a bundle, or all of it if that makes no sense.
std::span<const std::byte> TakeFrame(std::span<const std::byte>& bundle);
// Checks the version, the signature, and that the fields agree with each other.
// A payload is copied, unless there is a `keeper` that holds the frame.
absl::StatusOr<Envelope> DecodeFrame(
    std::span<const std::byte> frame, const Authenticator& authenticator,
    const std::shared_ptr<const void>& keeper = nullptr);

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_PROTOCOL_CODEC_H_
