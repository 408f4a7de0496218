#include "orchestration/layout/conversion.h"

#include <algorithm>
#include <functional>

#include "absl/strings/str_join.h"
#include "orchestration/layout/mapping.h"
#include "transfer/base/text.h"

namespace kvf {
namespace {

bool IsScaled(const GroupLayout& group) {
  return std::ranges::any_of(group.scales, [](float one) { return one != 1; });
}

absl::Status CheckSameElements(const GroupLayout& ours,
                               const GroupLayout& theirs) {
  if (theirs.element_type != ours.element_type)
    return Mismatch("the element type", Quoted(theirs.element_type),
                    Quoted(ours.element_type));
  if (theirs.element_size != ours.element_size)
    return Mismatch("the element size", theirs.element_size, ours.element_size);
  if (ours.scales.empty() || theirs.scales.empty()) return absl::OkStatus();
  for (const uint32_t layer : ours.layers) {
    if (!std::ranges::binary_search(theirs.layers, layer)) continue;
    for (uint64_t plane = 0; plane < ours.planes; ++plane) {
      if (ours.ScaleOf(layer, plane) == theirs.ScaleOf(layer, plane)) continue;
      return Mismatch(absl::StrCat("a scale of layer ", layer),
                      theirs.ScaleOf(layer, plane), ours.ScaleOf(layer, plane));
    }
  }
  return absl::OkStatus();
}

Conversion ConversionOf(const Part& part, const GroupLayout& ours,
                        const GroupLayout& theirs, bool sender_can) {
  const bool by_sender = sender_can && ours.element_size < theirs.element_size;
  const GroupLayout& other = by_sender ? ours : theirs;
  Conversion conversion{by_sender ? Role::kSender : Role::kReceiver,
                        other.type().value()};
  for (const uint32_t layer : part.layers) {
    for (uint64_t plane = 0; plane < other.planes; ++plane)
      conversion.others_scales.push_back(other.ScaleOf(layer, plane));
  }
  return conversion;
}

}  // namespace

absl::Status CheckElements(const Cache& receiver, const GroupLayout& ours,
                           const GroupLayout& theirs) {
  absl::Status same = CheckSameElements(ours, theirs);
  // The other side's could be the same, as they are without `convert`, or 1.
  if (same.ok() && receiver.converts() &&
      (ours.scales.empty() ? IsScaled(theirs)
                           : theirs.scales.empty() && IsScaled(ours))) {
    return Error(KVF_MISMATCH, "both sides hold ", ours.element_type,
                 ", and only the ", ours.scales.empty() ? "sender" : "receiver",
                 " gives scales; give them on both sides, or on neither");
  }
  const bool possible = ours.type() && theirs.type();
  if (same.ok() || (possible && receiver.converts())) return absl::OkStatus();
  if (possible)
    return Error(KVF_MISMATCH, same.message(),
                 "; the receiver's cache can ask to convert");
  if (!receiver.converts()) return same;
  return Error(KVF_MISMATCH, same.message(), "; only ",
               absl::StrJoin(kElementTypeNames, ", "), " can be converted");
}

void PlanConversions(const Cache& receiver, const RankLayout& sender,
                     std::vector<Part>& parts) {
  if (!receiver.converts()) return;
  for (Part& part : parts) {
    const GroupLayout& ours = *receiver.layout().Find(part.group);
    const GroupLayout& theirs = *sender.Find(part.group);
    if (!CheckSameElements(ours, theirs).ok())
      part.conversion =
          ConversionOf(part, ours, theirs, sender.converts_on_request);
  }
  std::ranges::stable_sort(parts, std::greater(), [](const Part& part) {
    return part.conversion ? SizeOf(part.conversion->others_type) : 0U;
  });
}

}  // namespace kvf
