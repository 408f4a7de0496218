#include "orchestration/layout/tiling.h"

#include <algorithm>
#include <utility>

#include "transfer/base/text.h"

namespace kvf {
namespace {

constexpr std::string_view kStateRule =
    "; state goes with the slice that has the request's last token";

std::string Describe(const Part& part, Range tokens, uint32_t layer) {
  return absl::StrCat(
      part.has_tokens ? absl::StrCat("tokens ", tokens) : "the state",
      " of layer ", layer, " in group ", Quoted(part.group));
}

}  // namespace

Tiling::Tiling(std::vector<Part> parts) : parts_(std::move(parts)) {
  for (const Part& part : parts_) claimed_.emplace_back(part.layers.size());
}

const Part* Tiling::PartOf(const Box& box) const {
  const auto part = std::ranges::find_if(parts_, [&](const Part& one) {
    return one.heads == box.heads && one.group == box.group;
  });
  return part == parts_.end() ? nullptr : &*part;
}

absl::StatusOr<const Part*> Tiling::Claim(const Box& box) {
  const Part* part = PartOf(box);
  if (part == nullptr || box.tokens.empty() ||
      !part->tokens.Contains(box.tokens)) {
    return Error(KVF_NOT_GRANTED, "tokens ", box.tokens, " and heads ",
                 box.heads, " of group ", Quoted(box.group),
                 " were not asked for");
  }
  // Such a box would claim nothing, and so could be repeated without end.
  if (std::ranges::none_of(part->layers, [&](uint32_t layer) {
        return box.layers.Contains(layer);
      })) {
    return Error(KVF_NOT_GRANTED, "none of layers ", box.layers, " of group ",
                 Quoted(box.group), " was asked for");
  }
  std::vector<Claimed>& layers = claimed_[part - parts_.data()];
  for (size_t i = 0; i < layers.size(); ++i) {
    if (!box.layers.Contains(part->layers[i]) || Insert(layers[i], box.tokens))
      continue;
    return Error(KVF_INCOMPLETE, "a slice is repeated: ",
                 Describe(*part, box.tokens, part->layers[i]),
                 part->has_tokens ? " overlap an earlier one" : kStateRule);
  }
  return part;
}

absl::Status Tiling::CheckWhole() const {
  for (size_t p = 0; p < parts_.size(); ++p) {
    const Part& part = parts_[p];
    for (size_t i = 0; i < part.layers.size(); ++i) {
      Range gap = part.tokens;
      for (const Range& claimed : claimed_[p][i]) {
        if (claimed.begin == gap.begin) {
          gap.begin = claimed.end;
        } else {
          gap.end = std::min(gap.end, claimed.begin);
        }
      }
      if (gap.empty()) continue;
      return Error(KVF_INCOMPLETE,
                   "a slice is missing: ", Describe(part, gap, part.layers[i]),
                   part.has_tokens ? "" : kStateRule);
    }
  }
  return absl::OkStatus();
}

bool Tiling::Insert(Claimed& claimed, Range tokens) {
  auto next = std::ranges::upper_bound(claimed, tokens.begin, {}, &Range::end);
  if (next != claimed.end() && next->begin < tokens.end) return false;
  if (next != claimed.end() && next->begin == tokens.end) {
    tokens.end = next->end;
    next = claimed.erase(next);
  }
  if (next != claimed.begin() && next[-1].end == tokens.begin) {
    next[-1].end = tokens.end;
  } else {
    claimed.insert(next, tokens);
  }
  return true;
}

}  // namespace kvf
