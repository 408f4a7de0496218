#include "transfer/agent/write/incoming_header.h"

#include <algorithm>
#include <new>
#include <utility>

#include "transfer/base/check.h"
#include "transfer/plan/packing.h"

namespace kvf {

absl::Status CheckSameSize(uint64_t source_bytes, uint64_t destination_bytes) {
  if (source_bytes == destination_bytes) return absl::OkStatus();
  return Invalid("the sizes differ: the source has ", source_bytes,
                 " bytes and the destination ", destination_bytes);
}

IncomingHeader::IncomingHeader(Control& control)
    : size_(control.header_bytes()),
      streamed_(control.streamed_header_bytes() > 0),
      labelled_(control.labelled),
      destination_bytes_(control.destination_bytes),
      weight_(control.destination_weight),
      names_source_(control.read.has_value()),
      payload_bytes_(control.read ? control.read->bytes
                                  : control.payload_bytes),
      digest_(std::move(control.header_digest)) {
  if (streamed_) return;
  const auto owner = std::make_shared<std::string>(std::move(control.header));
  bytes_ = {owner, owner->data()};
}

uint64_t IncomingHeader::heap_bytes() const {
  return (streamed_ ? size_ : 0) +
         (labelled_ ? 0 : DecodedBytesBound(destination_bytes_, weight_));
}

absl::Status IncomingHeader::Allocate() {
  if (streamed_) bytes_.reset(new (std::nothrow) char[size_]);
  if (bytes_) return absl::OkStatus();
  return Error(KVF_RESOURCE_EXHAUSTED, "the receiver has no memory for ", size_,
               " bytes of descriptor list");
}

void IncomingHeader::Absorb(uint64_t position, std::string_view bytes) {
  KVF_CHECK(streamed_ && bytes_ && position + bytes.size() <= size_);
  std::ranges::copy(bytes, bytes_.get() + position);
}

ListJob IncomingHeader::Check(std::shared_ptr<const GrantedRanges> granted,
                              const Authenticator& authenticator) const {
  return {StepsToCheck(),
          [header = *this, granted = std::move(granted),
           authenticator]() -> PlannedList {
            if (header.damaged_ ||
                (header.streamed_ &&
                 !authenticator.HasDigest(header.whole(), header.digest_)))
              return Error(KVF_CORRUPTED,
                           "the descriptor list was damaged on its way");
            if (header.labelled_) return nullptr;
            if (!granted)
              return Error(KVF_NOT_GRANTED, "this grant accepts only labels");
            return header.CheckDescriptors(*granted);
          }};
}

// A span takes two bytes or more. A short list of strided descriptors can have
// as many runs as its write has bytes.
uint64_t IncomingHeader::StepsToCheck() const {
  const bool strided = !labelled_ && HasStrided(destination());
  return size_ + (strided ? weight_ + payload_bytes_ / 4 : 0);
}

PlannedList IncomingHeader::CheckDescriptors(
    const GrantedRanges& granted) const {
  KVF_ASSIGN_OR_RETURN(const UnpackedList list,
                       UnpackedList::From(destination(), weight_));
  // First, because the announced size decided which thread does the checking.
  KVF_ASSIGN_OR_RETURN(const uint64_t bytes, MeasureList(list.view()));
  KVF_RETURN_IF_ERROR(CheckSameSize(payload_bytes_, bytes));
  KVF_ASSIGN_OR_RETURN(CopyList checked, names_source_
                                             ? granted.AdmitSource(list.view())
                                             : granted.Admit(list.view()));
  return std::make_shared<const CopyList>(std::move(checked));
}

}  // namespace kvf
