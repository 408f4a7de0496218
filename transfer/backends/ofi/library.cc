#include <rdma/fabric.h>

#include "transfer/backends/export.h"

namespace kvf {

LinkedLibrary LibraryOfThisBackend() {
  return {absl::StrCat(FI_MAJOR(fi_version()), ".", FI_MINOR(fi_version())),
          reinterpret_cast<const void*>(&fi_version)};
}

}  // namespace kvf
