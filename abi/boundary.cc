#include "abi/boundary.h"

#include <cmath>
#include <new>

#include "transfer/base/log.h"
#include "transfer/base/names.h"
#include "transfer/base/text.h"

struct kvf_error {
  kvf_code code;
  const char* message;
  std::string storage;
};

namespace kvf {
namespace {

constexpr size_t kLargestStruct = 4096;

// For when not even an error can be allocated.
kvf_error* OutOfMemory() noexcept {
  static kvf_error error{KVF_RESOURCE_EXHAUSTED, "out of memory", {}};
  return &error;
}

}  // namespace

kvf_error* ToError(const absl::Status& status) noexcept {
  if (status.ok()) return nullptr;
  try {
    auto* error = new kvf_error{CodeOf(status), nullptr,
                                Printable(status.message(), 4096)};
    error->message = error->storage.c_str();
    return error;
  } catch (const std::bad_alloc&) {
    return OutOfMemory();
  }
}

kvf_error* FromException() noexcept {
  try {
    try {
      throw;
    } catch (const std::system_error& fault) {
      return ToError(
          Error(KVF_RESOURCE_EXHAUSTED, "the system refused: ", fault.what()));
    } catch (const std::bad_alloc&) {
      return OutOfMemory();
    } catch (const std::exception& fault) {
      return ToError(Error(KVF_INTERNAL, fault.what()));
    }
  } catch (const std::exception&) {
    return OutOfMemory();
  }
}

absl::StatusOr<std::string_view> BytesOf(kvf_bytes bytes, size_t limit,
                                         const char* name) {
  if (bytes.length > limit)
    return Invalid(name, " is ", bytes.length,
                   " bytes, and the fixed limit is ", limit);
  if (bytes.length == 0) return std::string_view();
  KVF_RETURN_IF_ERROR(NotNull(bytes.data, name));
  return std::string_view(static_cast<const char*>(bytes.data), bytes.length);
}

absl::StatusOr<Duration> TimeoutOf(double seconds, Duration fallback) {
  if (std::isnan(seconds) || seconds < 0)
    return Invalid("a timeout of ", seconds, " seconds makes no sense");
  return seconds == 0 ? fallback : FromSeconds(seconds);
}

absl::StatusOr<Time> WaitLimit(double seconds) {
  if (std::isnan(seconds)) return Invalid("the time to wait is not a number");
  return seconds < 0 ? kNever : Clock::now() + FromSeconds(seconds);
}

absl::StatusOr<bool> IsLowPriority(int32_t priority) {
  if (priority == KVF_PRIORITY_NORMAL || priority == KVF_PRIORITY_LOW)
    return priority == KVF_PRIORITY_LOW;
  return Invalid("priority is ", priority,
                 ", which is no KVF_PRIORITY_* value");
}

absl::Status CancelledBecause(const char* reason) {
  if (reason == nullptr || *reason == '\0')
    return Error(KVF_CANCELLED, "cancelled by the caller");
  return Error(KVF_CANCELLED,
               "cancelled by the caller: ", Printable(reason, 300));
}

char* CopyText(const std::string& text) {
  return static_cast<char*>(
      std::memcpy(new char[text.size() + 1], text.c_str(), text.size() + 1));
}

absl::Status CheckSize(size_t size, const char* name) {
  if (size > sizeof(size_t) && size <= kLargestStruct) return absl::OkStatus();
  return Invalid(name, ".size is ", size, "; start the struct with KVF_INIT");
}

absl::Status ReadSized(const void* given, size_t size,
                       std::span<std::byte> ours, const char* name) {
  KVF_RETURN_IF_ERROR(CheckSize(size, name));
  const std::span bytes(static_cast<const std::byte*>(given), size);
  const size_t known = std::min(size, ours.size());
  if (std::ranges::any_of(bytes.subspan(known), [](std::byte byte) {
        return byte != std::byte{0};
      })) {
    return Error(KVF_UNSUPPORTED, name, " sets a member that kvferry ",
                 kvf_version(), " does not have");
  }
  std::ranges::copy(bytes.first(known), ours.begin());
  return absl::OkStatus();
}

}  // namespace kvf

kvf_code kvf_error_code(const kvf_error* error) {
  return error == nullptr ? KVF_OK : error->code;
}

const char* kvf_error_message(const kvf_error* error) {
  return error == nullptr ? "" : error->message;
}

void kvf_error_free(kvf_error* error) {
  if (error != kvf::OutOfMemory()) delete error;
}

void kvf_text_free(char* text) {
  delete[] text;
}  // NOLINT(readability-non-const-parameter)

const char* kvf_code_name(kvf_code code) { return kvf::CodeName(code); }

const char* kvf_version() { return kvf::kVersion; }

void kvf_log_configure(int32_t min_level, kvf_log_callback callback,
                       void* context) {
  kvf_error_free(kvf::Guard([&] {
    kvf::ConfigureLog(min_level, callback, context);
    return absl::OkStatus();
  }));
}
