#include <ucp/api/ucp.h>

#include "transfer/backends/export.h"

namespace kvf {

LinkedLibrary LibraryOfThisBackend() {
  return {ucp_get_version_string(),
          reinterpret_cast<const void*>(&ucp_get_version_string)};
}

}  // namespace kvf
