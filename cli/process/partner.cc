#include "cli/process/partner.h"

#include <algorithm>
#include <stdexcept>

#include "cli/process/child.h"
#include "cli/process/tcp.h"
#include "cli/support/error.h"
#include "cli/support/options.h"
#include "cli/support/text.h"

namespace kvf::cli {
namespace {

constexpr double kPatienceSeconds = 60;
// Raise it when a message between the two sides changes.
constexpr char kProtocol[] = "1";

Descriptor AwaitPartner(const std::string& address,
                        const kvferry::Options& options) {
  const Descriptor listener = BindTcp(address);
  const std::string bound = LocalAddress(listener);
  // The library would refuse too, but only once the partner has come.
  if (!IsLoopback(bound) && !HasSecret(options) &&
      !FindOption(options, "insecure")) {
    throw UsageError(
        "beyond loopback, give both sides one KVFERRY_SECRET or "
        "KVFERRY_SECRET_FILE, or --option insecure=true");
  }
  Warn(Cat("waiting for the other side on ", bound));
  return AcceptTcp(listener);
}

void Agree(Channel& channel, Side side, const Terms& ours) {
  channel.Send(Encode(std::pair(side, ours)));
  const auto [their_side, theirs] =
      Decode<std::pair<Side, Terms>>(channel.Receive(kPatienceSeconds));
  if (their_side == side) throw UsageError("both sides have the same --role");
  const auto [our_term, their_term] = std::ranges::mismatch(ours, theirs);
  if (our_term == ours.end() && their_term == theirs.end()) return;
  RequireWellFormed(our_term != ours.end() && their_term != theirs.end());
  throw UsageError(Cat("the two sides differ in ", our_term->first, ": ",
                       Quoted(our_term->second), " here, and ",
                       Quoted(their_term->second), " there"));
}

}  // namespace

std::optional<Partner> MeetPartner(const Placement& placement, Terms terms,
                                   kvferry::Options& options) {
  if (!placement.side) return std::nullopt;
  if (placement.listen.empty() == placement.connect.empty()) {
    throw UsageError("--role needs one of --listen and --connect");
  }
  Descriptor socket = placement.listen.empty()
                          ? ConnectTcp(placement.connect, kPatienceSeconds)
                          : AwaitPartner(placement.listen, options);
  if (!FindOption(options, "listen")) {
    options.emplace_back("listen", OnAnyPort(LocalAddress(socket)));
  }
  Partner partner{Channel(std::move(socket)), *placement.side == Side::kPrefill
                                                  ? Side::kDecode
                                                  : Side::kPrefill};
  terms.insert(terms.begin(), {"the command's protocol", kProtocol});
  Agree(partner.channel, *placement.side, terms);
  return partner;
}

}  // namespace kvf::cli
