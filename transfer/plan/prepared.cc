#include "transfer/plan/prepared.h"

#include "transfer/plan/measure.h"

namespace kvf {
namespace {

template <typename Span>
struct Chosen {
  std::vector<Span> spans;
  uint64_t bytes = 0;
};

template <typename Span>
absl::StatusOr<Chosen<Span>> Choose(const std::vector<Span>& all,
                                    const kvf_selection& selection) {
  KVF_RETURN_IF_ERROR(CheckLimits({.descriptors = selection.count}));
  if (selection.count > 0 && selection.indices == nullptr)
    return Invalid("a selection has a count but null indices");
  Chosen<Span> chosen;
  chosen.spans.reserve(selection.count);
  for (const uint64_t index : std::span(selection.indices, selection.count)) {
    if (index >= all.size()) {
      return Error(KVF_OUT_OF_RANGE, "index ", index,
                   " is outside a prepared list of ", all.size(), " spans");
    }
    chosen.spans.push_back(all[index]);
    chosen.bytes = SaturatingAdd(chosen.bytes, all[index].length);
  }
  KVF_RETURN_IF_ERROR(CheckLimits({.bytes = chosen.bytes}));
  return chosen;
}

}  // namespace

absl::StatusOr<OwnSpans> OwnSpans::From(std::span<const kvf_span> spans,
                                        const RegionTable& regions) {
  const kvf_list list{spans.data(), spans.size()};
  KVF_RETURN_IF_ERROR(MeasureList(list).status());
  KVF_ASSIGN_OR_RETURN(CopyList whole,
                       Resolve(list, regions, KVF_INVALID_HANDLE));
  OwnSpans own;
  own.whole_ = std::make_shared<CopyList>(std::move(whole));
  own.regions_ = RegionsOf(list);
  own.extents_.reserve(spans.size());
  for (const kvf_span& span : spans)
    own.extents_.push_back(
        {regions.at(span.region).address + span.offset, span.length});
  return own;
}

absl::StatusOr<std::shared_ptr<const CopyList>> OwnSpans::Pick(
    const kvf_selection& selection) const {
  if (selection.count == KVF_ALL_SPANS) return whole_;
  KVF_ASSIGN_OR_RETURN(auto chosen, Choose(extents_, selection));
  return std::make_shared<const CopyList>(
      whole_->memory(), std::move(chosen.spans), std::vector<Pattern>());
}

absl::StatusOr<PeersSpans> PeersSpans::From(std::span<const kvf_span> spans) {
  const kvf_list list{spans.data(), spans.size()};
  PeersSpans peers;
  KVF_ASSIGN_OR_RETURN(peers.whole_.bytes, MeasureList(list));
  peers.whole_.packed = Pack(list);
  peers.spans_.assign(spans.begin(), spans.end());
  return peers;
}

absl::StatusOr<PeersSpans::Picked> PeersSpans::Pick(
    const kvf_selection& selection) const {
  if (selection.count == KVF_ALL_SPANS) return whole_;
  KVF_ASSIGN_OR_RETURN(const auto chosen, Choose(spans_, selection));
  return Picked{Pack({chosen.spans.data(), chosen.spans.size()}), chosen.bytes};
}

}  // namespace kvf
