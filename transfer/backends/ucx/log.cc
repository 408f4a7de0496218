#include "transfer/backends/ucx/log.h"

#include <ucs/debug/log_def.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

namespace kvf::ucx {
namespace {

thread_local const LogScope* current_scope = nullptr;

ucs_log_func_rc_t Handle(const char* /*file*/, unsigned /*line*/,
                         const char* /*function*/, ucs_log_level_t level,
                         const ucs_log_component_config_t* /*component*/,
                         const char* format, va_list arguments) {
  if (current_scope == nullptr || level == UCS_LOG_LEVEL_FATAL ||
      level == UCS_LOG_LEVEL_PRINT) {
    return UCS_LOG_FUNC_RC_CONTINUE;
  }
  // Without the heap, since no exception may pass through UCX.
  std::array<char, 1024> line = {"UCX: "};
  const size_t used = std::strlen(line.data());
  std::vsnprintf(line.data() + used, line.size() - used, format, arguments);
  current_scope->Write(line.data());
  return UCS_LOG_FUNC_RC_STOP;
}

}  // namespace

LogScope::LogScope(const BackendConfig& config, int32_t level)
    : config_(config),
      level_(level),
      outer_(std::exchange(current_scope, this)) {}

LogScope::~LogScope() { current_scope = outer_; }

void InstallLogHandler() {
  [[maybe_unused]] static const bool installed = [] {
    if (secure_getenv("UCX_LOG_LEVEL") != nullptr ||
        secure_getenv("UCX_LOG_FILE") != nullptr)
      return false;
    ucs_log_push_handler(&Handle);
    return true;
  }();
}

}  // namespace kvf::ucx
