// Seeded random models, layouts, parallel shapes, prefixes and slices, with all
// ranks in one process. KVF_SEED=N replays one seed; KVF_SEEDS=N runs more.
#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "testing/layouts/deployment.h"

namespace kvf::test {
namespace {

GroupShape RandomModelGroup(Random& random, size_t index, uint32_t layers) {
  GroupShape group{.name = "group " + std::to_string(index),
                   .element_size = random.Pick({1U, 2U, 2U, 4U}),
                   .heads = random.Pick({1U, 2U, 3U, 4U, 6U, 8U}),
                   .dim = random.Pick({4U, 8U, 32U})};
  group.element_type = "int" + std::to_string(8 * group.element_size);
  group.axes = random.Pick({
      "layer kv block token head dim",  // Attention, NHD.
      "layer block kv head token dim",  // Attention, HND.
      "block layer kv token head dim",  // Attention, cross-layer blocks.
      "layer block token dim",          // MLA, or an indexer's pages.
      "layer kv block token head",      // FP8 scales.
      "layer block head dim",           // Recurrent state, sharded.
      "layer block dim",                // Recurrent state, replicated.
  });
  if (index > 0) {
    group.first_layer = random.Between(0, layers - 1);
    group.layer_step = random.Between(1, 3);
  }
  return group;
}

void ChooseLayout(Random& random, uint64_t tokens, GroupShape& group) {
  std::istringstream words(group.axes);
  Words axes{std::istream_iterator<std::string>(words), {}};
  group.block_size = random.Pick({1U, 3U, 4U, 8U, 12U, 16U, 64U});
  group.blocks = tokens / group.block_size + 3;
  group.tile = random.Pick({2U, 4U});
  if (random.OneIn(4)) {
    if (group.Has("token") && group.block_size % 4 == 0)
      axes.push_back("token");
    if (group.Has("dim")) axes.push_back("dim");
  }
  if (random.OneIn(2)) {
    // Mostly, as in real caches, a head's elements stay together.
    Words innermost;
    if (!random.OneIn(4)) {
      innermost = {axes.back()};
      axes.pop_back();
    }
    random.Shuffle(axes);
    axes.insert(axes.end(), innermost.begin(), innermost.end());
  }
  group.axes.clear();
  const bool padded = random.OneIn(3);
  for (const std::string& axis : axes) {
    group.axes += axis + " ";
    group.gaps.push_back(padded && random.OneIn(3) ? random.Between(1, 5) : 0);
  }
  group.split_kv = group.Has("kv") && random.OneIn(3);
  group.permuted_view = random.OneIn(3);
}

// Ascending points that cut [0, end) into at most `most` ranges.
std::vector<uint64_t> RandomCuts(Random& random, uint64_t end, uint64_t most) {
  std::vector<uint64_t> cuts = {0, end};
  for (uint64_t i = random.Between(1, most); i > 1; --i) {
    cuts.push_back(random.Between(0, end));
  }
  std::ranges::sort(cuts);
  cuts.erase(std::unique(cuts.begin(), cuts.end()), cuts.end());
  return cuts;
}

Shape RandomSide(Random& random, const std::vector<GroupShape>& model,
                 uint32_t layers, uint64_t tokens) {
  Shape shape{.groups = model, .stages = {}};
  shape.tp = random.Pick({1U, 1U, 2U, 2U, 3U, 4U});
  const std::vector<uint64_t> cuts = RandomCuts(random, layers, 3);
  for (size_t i = 1; i < cuts.size(); ++i) {
    shape.stages.push_back(cuts[i] - cuts[i - 1]);
  }
  for (GroupShape& group : shape.groups) ChooseLayout(random, tokens, group);
  if (shape.tp * shape.stages.size() <= 4 && random.OneIn(3)) {
    shape.cp = random.Between(2, 4);
    shape.cp_interleave =
        random.Pick<uint64_t>({1, 1, 2, 3, 16, 40, KVF_CP_CONTIGUOUS});
    for (GroupShape& group : shape.groups)
      group.cp_replicated = random.OneIn(5);
  }
  random.Shuffle(shape.groups);
  return shape;
}

std::vector<Slice> RandomSlices(Random& random, uint32_t layers,
                                const Job& job) {
  std::vector<Slice> slices;
  const std::vector<uint64_t> tokens = RandomCuts(random, job.tokens, 3);
  for (size_t t = 1; t < tokens.size(); ++t) {
    const std::vector<uint64_t> cuts = RandomCuts(random, layers, 3);
    for (size_t l = 1; l < cuts.size(); ++l) {
      slices.push_back({static_cast<uint32_t>(cuts[l - 1]),
                        static_cast<uint32_t>(cuts[l]), tokens[t - 1],
                        tokens[t]});
    }
  }
  random.Shuffle(slices);
  if (random.OneIn(2)) slices.push_back({.layer_end = 0, .token_end = 0});
  slices.back().last = true;
  slices.back().aux = job.aux;
  return slices;
}

std::string Describe(const Shape& shape, const Job& job) {
  std::ostringstream out;
  out << "tp " << shape.tp << ", cp " << shape.cp << " by "
      << shape.cp_interleave << ", stages "
      << ::testing::PrintToString(shape.stages) << ", tokens " << job.tokens
      << " from " << ::testing::PrintToString(job.first_tokens)
      << (job.sliced ? ", sliced" : "");
  for (const GroupShape& g : shape.groups) {
    out << "\n  " << g.name << ": " << g.axes << g.element_type << ", "
        << g.heads << " heads of " << g.dim << ", layers " << g.first_layer
        << " by " << g.layer_step << ", block " << g.block_size << ", tile "
        << g.tile << ", gaps " << ::testing::PrintToString(g.gaps)
        << (g.split_kv ? ", split" : "") << (g.permuted_view ? ", view" : "")
        << (g.cp_replicated ? ", replicated" : "");
  }
  return out.str();
}

void RunSeed(uint64_t seed, const std::shared_ptr<Process>& process) {
  Random random(seed);
  const uint32_t layers = random.Between(1, 6);
  Job offered{.tokens = random.Between(1, 90),
              .whole_blocks = random.Between(1, 2),
              .sliced = random.OneIn(2)};
  Job wanted = offered;
  std::vector<GroupShape> model;
  for (size_t i = random.Between(1, 3); i-- > 0;) {
    const std::string& name =
        model.emplace_back(RandomModelGroup(random, i, layers)).name;
    if (random.OneIn(2)) continue;
    wanted.first_tokens[name] = random.Between(0, wanted.tokens);
    offered.first_tokens[name] = random.Between(0, wanted.first_tokens[name]);
  }
  const Shape from = RandomSide(random, model, layers, offered.tokens);
  const Shape to = RandomSide(random, model, layers, offered.tokens);
  SCOPED_TRACE("KVF_SEED=" + std::to_string(seed) + "\nfrom " +
               Describe(from, offered) + "\nto " + Describe(to, wanted));

  const kvferry::Options options = {
      {"backend", "shm"},
      {"chunk_size", random.Pick({"1000", "4KiB", "64KiB"})}};
  Deployment prefill(from, options, process, random.Between(1, UINT32_MAX));
  Deployment decode(to, options, process, random.Between(1, UINT32_MAX));
  const Parts receives = decode.Receive(wanted, prefill);
  const Parts sends = prefill.Offer(offered);
  if (offered.sliced) {
    for (const Op& send : sends.ops) {
      for (const Slice& slice : RandomSlices(random, layers, offered)) {
        send.SendSlice(slice);
      }
    }
  }
  EXPECT_TRUE(decode.Received(receives, sends, offered.aux));
}

uint64_t Setting(const char* name, uint64_t otherwise) {
  const char* value = std::getenv(name);
  return value == nullptr ? otherwise : std::stoull(value);
}

TEST(RandomLayouts, AgreeWithTheOracle) {
  const auto process = std::make_shared<Process>();
  const uint64_t last =
      Setting("KVF_SEED", Setting("KVF_SEEDS", kSanitized ? 30 : 150));
  for (uint64_t seed = Setting("KVF_SEED", 1); seed <= last && !HasFailure();
       ++seed) {
    EXPECT_NO_THROW(RunSeed(seed, process)) << "KVF_SEED=" << seed;
  }
}

}  // namespace
}  // namespace kvf::test
