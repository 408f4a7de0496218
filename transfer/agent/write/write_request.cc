#include "transfer/agent/write/write_request.h"

#include <utility>

#include "transfer/backends/backend.h"

namespace kvf {

WriteHeader WriteHeader::Make(PackedList destination, bool labelled,
                              std::string_view notice,
                              const Authenticator& authenticator) {
  WriteHeader header{.bytes = std::move(destination.bytes),
                     .labelled = labelled,
                     .destination_weight = destination.weight};
  header.destination_bytes = header.bytes.size();
  header.bytes.append(notice);
  if (header.bytes.size() > kControlBufferBytes)
    header.digest = authenticator.Digest(header.bytes);
  return header;
}

}  // namespace kvf
