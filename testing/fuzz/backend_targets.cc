// What the backends read before any library does. Nothing here opens a socket.

#include <memory>

#include "testing/fuzz/target.h"
#include "transfer/backends/address.h"
#include "transfer/backends/description.h"
#include "transfer/backends/shm/ring.h"
#include "transfer/backends/socket_address.h"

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

}  // namespace

std::vector<Target> BackendTargets() {
  return {{"backend_address", RunBackendAddress, BackendAddressSeeds},
          {"socket_address", RunSocketAddress, SocketAddressSeeds},
          {"description", RunDescription, DescriptionSeeds},
          {"shm_ring", RunRing, RingSeeds}};
}

}  // namespace kvf::fuzz
