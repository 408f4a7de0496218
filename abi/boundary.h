// What every C function does at the edge: check pointers, read sized structs,
// and let no exception out.
#ifndef KVFERRY_ABI_BOUNDARY_H_
#define KVFERRY_ABI_BOUNDARY_H_

#include <algorithm>
#include <cstring>
#include <exception>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "transfer/base/status.h"
#include "transfer/base/time.h"

namespace kvf {

// Null if `status` is OK.
kvf_error* ToError(const absl::Status& status) noexcept;
kvf_error* FromException() noexcept;

template <typename Body>
kvf_error* Guard(Body body) noexcept {
  try {
    return ToError(body());
  } catch (const std::exception&) {
    return FromException();
  }
}

inline absl::Status NotNull(const void* pointer, const char* name) {
  return pointer != nullptr ? absl::OkStatus() : Invalid(name, " is null");
}

template <typename Item>
absl::StatusOr<std::span<const Item>> ArrayOf(const Item* items, size_t count,
                                              const char* name) {
  if (count > 0) KVF_RETURN_IF_ERROR(NotNull(items, name));
  return std::span(items, count);
}

absl::StatusOr<std::string_view> BytesOf(kvf_bytes bytes, size_t limit,
                                         const char* name);
// `fallback` if `seconds` is 0.
absl::StatusOr<Duration> TimeoutOf(double seconds, Duration fallback);
// When a wait of `seconds` ends.
absl::StatusOr<Time> WaitLimit(double seconds);
absl::StatusOr<bool> IsLowPriority(int32_t priority);
absl::Status CancelledBecause(const char* reason);
// For the caller to give to kvf_text_free.
char* CopyText(const std::string& text);

absl::Status CheckSize(size_t size, const char* name);
// Copies a struct of `size` bytes into one of this release's. A later release's
// members must be zero, because ignoring one that is set would be a silent
// fault.
absl::Status ReadSized(const void* given, size_t size,
                       std::span<std::byte> ours, const char* name);

template <typename Struct>
absl::StatusOr<std::vector<Struct>> ReadStructs(const Struct* given,
                                                size_t count, size_t limit,
                                                const char* name) {
  if (count > limit)
    return Invalid(name, " has ", count, " entries, and the fixed limit is ",
                   limit);
  std::vector<Struct> structs(count);
  if (count == 0) return structs;
  KVF_RETURN_IF_ERROR(NotNull(given, name));
  const auto* at = reinterpret_cast<const std::byte*>(given);
  for (Struct& one : structs) {
    KVF_RETURN_IF_ERROR(ReadSized(
        at, given->size, std::as_writable_bytes(std::span(&one, 1)), name));
    at += given->size;
  }
  return structs;
}

template <typename Struct>
absl::StatusOr<Struct> ReadStruct(const Struct* given, const char* name) {
  KVF_RETURN_IF_ERROR(NotNull(given, name));
  Struct ours{};
  KVF_RETURN_IF_ERROR(ReadSized(
      given, given->size, std::as_writable_bytes(std::span(&ours, 1)), name));
  return ours;
}

template <typename Struct>
absl::Status CheckOutput(const Struct* out, const char* name) {
  KVF_RETURN_IF_ERROR(NotNull(out, name));
  return CheckSize(out->size, name);
}

// Fills as much of `out` as its size says there is, zeroing what we do not
// know.
template <typename Struct>
void WriteStruct(Struct ours, Struct* out) {
  ours.size = out->size;
  std::memset(static_cast<void*>(out), 0, ours.size);
  std::memcpy(out, &ours, std::min(ours.size, sizeof ours));
}

// The same for an array, whose first struct's size is its stride.
template <typename Struct>
void WriteStructs(const std::vector<Struct>& ours, Struct* out) {
  auto* at = reinterpret_cast<std::byte*>(out);
  for (const Struct& one : ours) {
    auto* next = reinterpret_cast<Struct*>(at);
    next->size = out->size;
    WriteStruct(one, next);
    at += out->size;
  }
}

}  // namespace kvf

#endif  // KVFERRY_ABI_BOUNDARY_H_
