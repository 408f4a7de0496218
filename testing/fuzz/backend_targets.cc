// What the backends read before any library does. Nothing here opens a socket.

#include <sodium.h>

#include <memory>

#include "orchestration/plane/zmtp_greeting.h"
#include "testing/fuzz/target.h"
#include "transfer/backends/address.h"
#include "transfer/backends/description.h"
#include "transfer/backends/shm/ring.h"
#include "transfer/backends/socket_address.h"
#include "transfer/backends/tcp/frame_reader.h"

namespace kvf::fuzz {
namespace {

using shm::Record;
using shm::Ring;

bool RunBackendAddress(std::string_view input) {
  // No mutation keeps the checksum true, so the input is also packed afresh.
  const BackendAddress fresh{input.substr(0, input.size() / 2 % 256), input};
  KVF_REQUIRE(PayloadInRealm(PackAddress(fresh), fresh.realm).value() == input);
  if (!fresh.realm.empty())
    Refused(PayloadInRealm(PackAddress(fresh), "").status(), {KVF_UNSUPPORTED});

  const absl::StatusOr<BackendAddress> address = UnpackAddress(input);
  if (!address.ok()) return Refused(address.status(), {KVF_CORRUPTED});
  KVF_REQUIRE(PackAddress(*address) == input);
  return true;
}

Seeds BackendAddressSeeds() {
  return {PackAddress({"IPv4", "payload"}), PackAddress({})};
}

const std::vector<SocketAddress>& Loopbacks() {
  static const std::vector<SocketAddress> loopbacks = {
      SocketAddress::FromHost("127.0.0.1").value(),
      SocketAddress::FromHost("::1").value()};
  return loopbacks;
}

bool RunSocketAddress(std::string_view input) {
  const auto raw = SocketAddress::FromBytes(input.data(), input.size());
  KVF_REQUIRE(!raw || raw->size() <= input.size());
  bool accepted = false;
  for (const SocketAddress& own : Loopbacks()) {
    const absl::StatusOr<SocketAddress> peer = own.UnpackPeer(input);
    if (!peer.ok()) {
      Refused(peer.status(), {KVF_CORRUPTED});
      continue;
    }
    // No peer can lead a backend off loopback.
    KVF_REQUIRE(peer->loopback() && peer->Pack() == input);
    accepted = true;
  }
  return accepted;
}

Seeds SocketAddressSeeds() {
  return {Loopbacks()[0].Pack(), Loopbacks()[1].Pack()};
}

bool RunDescription(std::string_view input) {
  const absl::StatusOr<BackendDescription> backend =
      ParseBackendDescription(input);
  if (!backend.ok()) return Refused(backend.status(), {KVF_UNSUPPORTED});
  KVF_REQUIRE(!backend->summary.empty() && !backend->remedy.empty());
  KVF_REQUIRE(IsPrintable(backend->summary) && IsPrintable(backend->remedy) &&
              IsPrintable(backend->library));
  // An empty part would match every library, the host's too.
  for (const std::string& part : backend->signal_handlers_from)
    KVF_REQUIRE(!part.empty());
  return true;
}

Seeds DescriptionSeeds() {
  const std::string required =
      "summary = By wing\npreference = -5\r\n"
      "reaches_other_hosts=true\n can_use_rdma = false\n";
  return {required, required +
                        "# A comment.\n\nlibrary = loft\nremedy = a = b\n"
                        "signal_handlers_from = one  two\nmodules = m.so"};
}

constexpr size_t kFillerBytes = Ring::kCapacity / 4;

// Honest traffic brings both sides to any aligned position, up to the end.
void Advance(uint64_t slots, shm::RingWriter& writer, shm::RingReader& reader) {
  static const std::vector<std::byte> filler(kFillerBytes);
  for (size_t left = slots * Ring::kAlignment % Ring::kCapacity; left > 0;) {
    const size_t step = std::min(left, kFillerBytes);
    const Record record{Record::Kind::kMessage, 0, step - sizeof(Record)};
    KVF_REQUIRE(writer.Write(record, filler.data()).value());
    left -= step;
  }
  while (reader.Peek().value()) reader.Pop();
}

// The input is: where the ring stands, how much the peer claims to have written
// and to have consumed, and then what it scribbles there.
bool RunRing(std::string_view input) {
  const auto ring = std::make_unique<Ring>();
  shm::RingWriter writer(*ring);
  shm::RingReader reader(*ring);
  Advance(TakeNumber(input), writer, reader);
  const uint64_t start = ring->written;
  ring->written += TakeNumber(input);
  const uint64_t claimed_consumed = start + TakeNumber(input);
  for (size_t i = 0; i < input.size(); ++i)
    ring->records[(start + i) % Ring::kCapacity] = AsBytes(input)[i];

  auto entry = reader.Peek();
  for (; entry.ok() && entry->has_value(); entry = reader.Peek()) {
    const std::span<const std::byte> payload = (*entry)->payload;
    KVF_REQUIRE(payload.size() <= kControlBufferBytes);
    KVF_REQUIRE(payload.data() >= ring->records &&
                payload.data() + payload.size() <= std::end(ring->records));
    const uint64_t before = ring->consumed;
    reader.Pop();
    KVF_REQUIRE(before < ring->consumed && ring->consumed <= ring->written);
  }

  ring->consumed = claimed_consumed;
  const absl::StatusOr<bool> written =
      writer.Write({Record::Kind::kInPlace}, nullptr);
  KVF_REQUIRE(written.ok() || claimed_consumed != start);
  return entry.ok() || Refused(entry.status(), {KVF_CORRUPTED});
}

std::string Slot(const Record& record) {
  std::string slot(reinterpret_cast<const char*>(&record), sizeof record);
  slot.resize(Ring::kAlignment);
  return slot;
}

Seeds RingSeeds() {
  const std::string message = Slot({Record::Kind::kMessage, 0, 20});
  const uint64_t last_slot = Ring::kCapacity / Ring::kAlignment - 1;
  return {Numbers({0, 128, 0}) + message +
              Slot({Record::Kind::kInPlace, 9, 4096, 1}),
          Numbers({last_slot, 128, 0}) + Slot({Record::Kind::kWrap}) + message,
          Numbers({last_slot, 128, 0}) + message + message};
}

// What a stream gives when it is read `step` bytes at a time.
std::pair<absl::Status, std::string> ReadTcpStream(std::string_view bytes,
                                                   size_t step) {
  EventQueue queue;
  tcp::Receives receives(queue);
  tcp::FrameReader reader(receives);
  std::vector<std::string> buffers(6, std::string(100, '.'));
  for (size_t i = 0; i < buffers.size(); ++i) {
    receives.Post(
        i < 3 ? i + 1 : kControlTag,
        {1, reinterpret_cast<std::byte*>(buffers[i].data()), buffers[i].size()},
        i + 1);
  }
  absl::Status status;
  while (status.ok() && !bytes.empty()) {
    const std::span<std::byte> room = reader.room();
    const std::string_view part =
        bytes.substr(0, room.empty() ? step : std::min(step, room.size()));
    bytes.remove_prefix(part.size());
    if (room.empty()) {
      status = reader.Feed(AsBytes(part));
    } else {
      reader.NoteFilled(
          part.copy(reinterpret_cast<char*>(room.data()), room.size()));
    }
  }
  reader.Abort(Error(KVF_PEER_LOST, "the end"));
  KVF_REQUIRE(reader.streams_asked() <= tcp::kMostStreams);
  std::vector<BackendEvent> events;
  queue.MoveTo(events);
  std::string outcomes;
  for (const BackendEvent& event : events) {
    KVF_REQUIRE(event.length <= 100 && !buffers.at(event.id - 1).empty());
    absl::StrAppend(&outcomes, event.id, CodeOf(event.status), event.length,
                    std::exchange(buffers[event.id - 1], ""));
  }
  return {status, outcomes};
}

bool RunTcpFrames(std::string_view input) {
  const size_t step = 1 + TakeNumber(input) % 64;
  const auto whole = ReadTcpStream(input, SIZE_MAX);
  KVF_REQUIRE(ReadTcpStream(input, step) == whole);
  return whole.first.ok() || Refused(whole.first, {KVF_PEER_LOST});
}

Seeds TcpFramesSeeds() {
  using Kind = tcp::FrameHead::Kind;
  const auto frame = [](Kind kind, uint64_t tag, uint32_t length) {
    const tcp::FrameHead head{kind, length, tag};
    return std::string(reinterpret_cast<const char*>(&head), sizeof head) +
           std::string(length, 'x');
  };
  return {Numbers({6}) + frame(Kind::kWelcome, 0, 0) +
              frame(Kind::kMessage, 0, 30) + frame(Kind::kMessage, 1, 100) +
              frame(Kind::kWiden, 4, 0),
          Numbers({40}) + frame(Kind::kMessage, 2, 101) +
              frame(Kind::kMessage, 9, 5)};
}

constexpr std::array<Authenticator::Key, 2> kServerKeys = {{{1, 1}, {2, 2}}};

bool RunZmtpHello(std::string_view input) {
  const Authenticator::Key* key = zmtp::KeyOfHello(input, kServerKeys);
  KVF_REQUIRE(key == nullptr || key == &kServerKeys[1]);
  return key != nullptr;
}

// The caller's key is the server's own, and its nonce is 0.
Seeds ZmtpHelloSeeds() {
  std::vector<uint8_t> answer(zmtp::Greeting(true).answer_bytes);
  uint8_t* public_key = &answer[answer.size() - 120];
  crypto_scalarmult_base(public_key, kServerKeys[1].data());
  const std::array<uint8_t, 64> zeros{};
  const std::array<uint8_t, 24> nonce = {"CurveZMQHELLO---"};
  KVF_REQUIRE(crypto_box_easy(public_key + 40, zeros.data(), zeros.size(),
                              nonce.data(), public_key,
                              kServerKeys[1].data()) == 0);
  return {{answer.begin(), answer.end()}};
}

}  // namespace

std::vector<Target> BackendTargets() {
  return {{"backend_address", RunBackendAddress, BackendAddressSeeds},
          {"socket_address", RunSocketAddress, SocketAddressSeeds},
          {"description", RunDescription, DescriptionSeeds},
          {"shm_ring", RunRing, RingSeeds},
          {"tcp_frames", RunTcpFrames, TcpFramesSeeds},
          {"zmtp_hello", RunZmtpHello, ZmtpHelloSeeds}};
}

}  // namespace kvf::fuzz
