// What a peer says about a cache, followed through to the bytes that it would
// move, and what a caller says about a tensor.

#include <algorithm>

#include "orchestration/layout/mapping.h"
#include "orchestration/layout/shared_tokens.h"
#include "orchestration/layout/test_cache.h"
#include "orchestration/layout/tiling.h"
#include "orchestration/session/codec.h"
#include "testing/fuzz/target.h"

namespace kvf::fuzz {
namespace {

constexpr uint64_t kTokens = 10;

const TestRank& Plain() {
  static const TestRank plain({});
  return plain;
}

struct Fixture {
  explicit Fixture(const CacheSpec& spec) : rank(spec) {
    const RankLayout* plain = &Plain().cache.layout();
    whole = PlanRequest(rank.cache, rank.tables, kTokens, {&plain, 1}, 0)
                .value()[0][0];
    request = rank.Bytes(Role::kReceiver, whole);
  }

  // Returns whether `bytes` are the whole request.
  bool RequireInsideRequest(const Addresses& bytes) const {
    KVF_REQUIRE(!HasRepeat(bytes) && AllAmong(bytes, request));
    return bytes.size() == request.size();
  }

  TestRank rank;
  Part whole;
  Addresses request;
};

const std::vector<Fixture>& Fixtures() {
  static const std::vector<Fixture> fixtures = {
      Fixture({}),
      Fixture({.axes = "block kv head dim token dim",
               .extents = {8, 2, 2, 2, 4, 2}}),
      Fixture({.cp_rank = 1, .cp_size = 2, .cp_interleave = KVF_CP_CONTIGUOUS}),
      Fixture({.cp_rank = 1, .cp_size = 3}),
      Fixture({.axes = "block kv head dim token dim",
               .extents = {8, 2, 2, 2, 4, 2},
               .cp_size = 2,
               .cp_interleave = 3})};
  return fixtures;
}

// The peer's layout stands for every rank of its group, with the heads moved
// along.
void PlanAgainst(const Fixture& own, const RankLayout& peer) {
  constexpr uint64_t kMostRanks = 4;
  std::vector<RankLayout> layouts(std::min(peer.ranks(), kMostRanks), peer);
  std::vector<const RankLayout*> senders;
  for (RankLayout& layout : layouts) {
    layout.tp_rank = senders.size() % peer.tp_size;
    layout.cp_rank = senders.size() / peer.tp_size % peer.cp_size;
    layout.pp_rank = senders.size() / peer.tp_size / peer.cp_size;
    for (GroupLayout& group : layout.groups) {
      const uint64_t shift = layout.tp_rank * group.heads.size();
      group.heads = {group.heads.begin + shift, group.heads.end + shift};
    }
    senders.push_back(&layout);
  }
  const auto plan =
      PlanRequest(own.rank.cache, own.rank.tables, kTokens, senders, 1);
  if (!plan.ok()) {
    Refused(plan.status(), {KVF_MISMATCH});
    return;
  }
  Addresses landed;
  for (const std::vector<Part>& parts : *plan) {
    for (const Part& part : parts) {
      Part mirrored = part;
      if (part.shards)
        mirrored.shards = {part.shards->receiver, part.shards->sender};
      KVF_REQUIRE(CheckPart(own.rank.cache, own.rank.tables, mirrored).ok());
      std::ranges::copy(own.rank.Bytes(Role::kReceiver, part),
                        std::back_inserter(landed));
    }
  }
  KVF_REQUIRE(own.RequireInsideRequest(landed));
}

void Supply(const Fixture& own, const Part& part) {
  const absl::Status held = CheckPart(own.rank.cache, own.rank.tables, part);
  if (!held.ok()) {
    Refused(held, {KVF_MISMATCH});
    return;
  }
  const GroupLayout& group = own.rank.cache.layout().groups[0];
  const Addresses bytes = own.rank.Bytes(Role::kSender, part);
  own.RequireInsideRequest(bytes);
  KVF_REQUIRE(bytes.size() ==
              part.layers.size() * group.planes * CountOf(part, part.tokens) *
                  part.heads.size() * group.dim * group.element_size);
}

bool RunSession(std::string_view input) {
  const auto envelope = DecodeSessionMessage(input);
  if (!envelope.ok())
    return Refused(envelope.status(), {KVF_CORRUPTED, KVF_WRONG_VERSION});
  const auto again = DecodeSessionMessage(EncodeSessionMessage(*envelope));
  KVF_REQUIRE(again.ok() && again->body.index() == envelope->body.index());

  if (const auto* info = std::get_if<RegisterRankInfo>(&envelope->body)) {
    KVF_REQUIRE(std::get<RegisterRankInfo>(again->body).layout == info->layout);
    for (const Fixture& own : Fixtures()) PlanAgainst(own, info->layout);
  } else if (const auto* request = std::get_if<RequestData>(&envelope->body)) {
    KVF_REQUIRE(request->attempt.place < request->ranks);
    for (const Fixture& own : Fixtures()) {
      for (const Part& part : request->parts) Supply(own, part);
    }
  } else if (const auto* end = std::get_if<SessionFailure>(&envelope->body)) {
    KVF_REQUIRE(!end->cause.ok() && IsPrintable(end->cause.message()));
  }
  return true;
}

Seeds SessionSeeds() {
  const Attempt attempt{"req-17", 99, 1};
  const TestRank half({.extents = {2, 16, 2, 1, 4}, .tp_size = 2}, {}, 0);
  std::vector<SessionBody> bodies = {
      RegisterRankInfo{{}, "info", half.cache.layout()},
      SessionFailure{attempt, Error(KVF_CANCELLED, "gave up"), true}, Ack{},
      Stranger{}, ExtendSession{attempt, std::chrono::seconds(1)}};
  for (const Fixture& own : Fixtures()) {
    bodies.emplace_back(RegisterRankInfo{{}, "info", own.rank.cache.layout()});
    Part asked = own.whole;
    if (asked.shards) asked.shards = {asked.shards->receiver, {1, 2, 1, 4}};
    for (const Part& part : {own.whole, asked}) {
      bodies.emplace_back(RequestData{
          attempt, 2, {}, kTokens, std::chrono::seconds(5), true, {part}});
    }
  }
  Seeds seeds;
  for (const SessionBody& body : bodies)
    seeds.push_back(EncodeSessionMessage({1, 2, 3, body}));
  return seeds;
}

bool Land(const Fixture& own, const Label& label) {
  Tiling tiling({own.whole});
  Addresses landed;
  for (const Box& box : label.boxes) {
    const absl::StatusOr<const Part*> part = tiling.Claim(box);
    if (!part.ok())
      return Refused(part.status(), {KVF_NOT_GRANTED, KVF_INCOMPLETE});
    std::ranges::copy(own.rank.Bytes(Role::kReceiver, **part, box),
                      std::back_inserter(landed));
  }
  const bool whole = own.RequireInsideRequest(landed);
  // Between shards, what is left unclaimed may hold no token.
  KVF_REQUIRE(tiling.CheckWhole().ok() ? whole : !whole || own.whole.shards);
  return true;
}

bool RunLabel(std::string_view input) {
  const auto label = DecodeLabel(input);
  if (!label.ok()) return Refused(label.status(), {KVF_CORRUPTED});
  bool landed = false;
  for (const Fixture& own : Fixtures()) landed |= Land(own, *label);
  return landed;
}

Seeds LabelSeeds() {
  return {EncodeLabel({{{"kv", {0, 2}, {0, 2}, {0, 10}}}, 1}),
          EncodeLabel({{{"kv", {0, 1}, {0, 2}, {3, 10}},
                        {"kv", {1, 2}, {0, 2}, {3, 9}},
                        {"kv", {0, 2}, {0, 2}, {0, 3}}}})};
}

void CheckElements(const TensorLayout& layout, uint64_t elements,
                   uint64_t element_size) {
  Addresses starts = {0};
  for (const Axis& axis :
       {layout.kv, layout.block, layout.token, layout.head, layout.dim}) {
    for (const uint64_t start : std::exchange(starts, {})) {
      for (uint64_t i = 0; i < axis.extent(); ++i)
        starts.push_back(start + axis.Offset(i));
    }
  }
  std::ranges::sort(starts);
  KVF_REQUIRE(starts.size() == elements);
  KVF_REQUIRE(starts.back() + element_size == layout.reach);
  for (size_t i = 1; i < starts.size(); ++i)
    KVF_REQUIRE(starts[i] - starts[i - 1] >= element_size);
}

// The input is: element size, whether strided, the count of axes, an extent and
// a stride for each, and then their names.
bool RunTensor(std::string_view input) {
  const uint32_t element_size = std::max<uint32_t>(1, TakeNumber(input));
  const bool strided = TakeNumber(input) != 0;
  const size_t count = TakeNumber(input) % 12;
  int64_t extents[12] = {};
  int64_t strides[12] = {};
  uint64_t elements = 1;
  for (size_t i = 0; i < count; ++i) {
    extents[i] = static_cast<int64_t>(TakeNumber(input));
    strides[i] = static_cast<int64_t>(TakeNumber(input));
    elements *= extents[i];
  }
  std::string axes(input);
  const auto layout =
      TensorLayout::From({.data = axes.data(),
                          .axes = axes.c_str(),
                          .axis_count = count,
                          .extents = extents,
                          .strides = strided ? strides : nullptr},
                         element_size);
  if (!layout.ok()) return Refused(layout.status(), {KVF_INVALID_ARGUMENT});
  KVF_REQUIRE(layout->reach / element_size >= elements);
  if (elements <= 1024) CheckElements(*layout, elements, element_size);
  return true;
}

Seeds TensorSeeds() {
  return {
      Numbers({2, 0, 5, 2, 0, 3, 0, 4, 0, 2, 0, 4, 0}) +
          "kv block token head dim",
      Numbers({1, 1, 4, 3, 1000, 2, 32, 4, 4, 4, 1}) + "Block,dim,token,dim"};
}

}  // namespace

std::vector<Target> SessionTargets() {
  return {{"session", RunSession, SessionSeeds},
          {"label", RunLabel, LabelSeeds},
          {"tensor", RunTensor, TensorSeeds}};
}

}  // namespace kvf::fuzz
