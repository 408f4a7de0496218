#ifndef KVFERRY_BINDINGS_PYTHON_NATIVE_ARGUMENTS_H_
#define KVFERRY_BINDINGS_PYTHON_NATIVE_ARGUMENTS_H_

// From the plain values that the package has checked, to the structs of the
// ABI.

#include <array>
#include <cstring>
#include <span>
#include <vector>

#include "bindings/python/native/handle.h"

namespace kvf::python {

// The memory of a contiguous array, which stays where it is meanwhile.
class Array {
 public:
  Array() = default;
  explicit Array(nb::handle array, int flags = 0) {
    if (!Open(array, flags)) throw nb::python_error();
  }
  Array(const Array&) = delete;
  Array& operator=(const Array&) = delete;
  ~Array() { PyBuffer_Release(&view_); }

  // After false, a Python error is set.
  bool Open(nb::handle array, int flags) {
    return PyObject_GetBuffer(array.ptr(), &view_,
                              PyBUF_C_CONTIGUOUS | flags) == 0;
  }
  const Py_buffer& view() const { return view_; }
  template <typename Item>
  std::span<Item> as() const {
    return {static_cast<Item*>(view_.buf), view_.len / sizeof(Item)};
  }

 private:
  Py_buffer view_{};
};

// The items of a tuple, in turn.
class Fields {
 public:
  explicit Fields(nb::handle tuple) : tuple_(nb::cast<nb::tuple>(tuple)) {}

  nb::object Next() {
    return nb::borrow(PyTuple_GetItem(tuple_.ptr(), next_++));
  }
  template <typename Value>
  Value Next() {
    return nb::cast<Value>(Next());
  }
  // Null for None. It lives as long as the tuple.
  const char* NextText() {
    const nb::object text = Next();
    return text.is_none() ? nullptr : nb::cast<nb::bytes>(text).c_str();
  }

 private:
  nb::tuple tuple_;
  Py_ssize_t next_ = 0;
};

inline kvf_bytes BytesOf(const nb::bytes& bytes) {
  return {bytes.data(), bytes.size()};
}

inline nb::bytes ToBytes(kvf_bytes bytes) {
  return nb::bytes(bytes.data, bytes.length);
}

// From None, or (kind, handle, owner). `user` keeps the owner.
inline kvf_ready ReadyOf(nb::handle ready, Handle& user) {
  if (ready.is_none()) return {};
  Fields fields(ready);
  const kvf_ready converted{fields.Next<int32_t>(),
                            reinterpret_cast<void*>(fields.Next<uint64_t>())};
  user.Hold(fields.Next());
  return converted;
}

// From None for the host, or a CUDA device's ordinal.
inline kvf_memory MemoryOf(nb::handle device) {
  return device.is_none()
             ? kvf_memory{KVF_MEMORY_HOST}
             : kvf_memory{KVF_MEMORY_CUDA, nb::cast<int32_t>(device)};
}

// From (name, value) pairs, which must outlive the result.
inline std::vector<kvf_option> OptionsOf(const nb::list& pairs) {
  std::vector<kvf_option> options;
  for (const nb::handle pair : pairs) {
    Fields fields(pair);
    options.push_back({fields.NextText(), fields.NextText()});
  }
  return options;
}

// Agents and transceivers have these three alike.
template <typename Typed>
nb::list ReadStats(kvf_error* (*read)(Typed, kvf_stats*),
                   const Handle& handle) {
  auto stats = KVF_INIT(kvf_stats);
  Call(read, {handle.id()}, &stats);
  std::array<uint64_t, sizeof stats / sizeof(uint64_t)> words{};
  std::memcpy(words.data(), &stats, sizeof stats);
  nb::list counts;
  for (const uint64_t count : std::span(words).subspan(1)) counts.append(count);
  return counts;
}

template <typename Typed>
nb::str ReadMetrics(kvf_error* (*read)(Typed, char**), const Handle& handle) {
  char* text = nullptr;
  Call(read, {handle.id()}, &text);
  return Text(
      std::unique_ptr<char, void (*)(char*)>(text, Library().text_free).get());
}

template <typename Typed>
bool Drain(kvf_error* (*drain)(Typed, double, int32_t*), const Handle& handle,
           double wait) {
  int32_t drained = 0;
  Call(drain, {handle.id()}, wait, &drained);
  return drained != 0;
}

// A handle for an op that has yet to start.
inline nb::object NewOp(const char* kind) {
  return Handle::New(kind, [](uint64_t op) {
    Library().error_free(
        Library().op_cancel({op}, "it was dropped before it had finished"));
    return Library().op_release({op});
  });
}

void DefineAgent(nb::module_& module);
void DefineTransceiver(nb::module_& module);

}  // namespace kvf::python

#endif  // KVFERRY_BINDINGS_PYTHON_NATIVE_ARGUMENTS_H_
