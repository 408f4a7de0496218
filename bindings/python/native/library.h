#ifndef KVFERRY_BINDINGS_PYTHON_NATIVE_LIBRARY_H_
#define KVFERRY_BINDINGS_PYTHON_NATIVE_LIBRARY_H_

// The extension's way to libkvferry.so, and to the interpreter's lock.

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <string_view>

#include "kvferry.h"

namespace kvf::python {

namespace nb = nanobind;

// clang-format off
#define KVF_FUNCTIONS(X) \
  X(agent_close) X(agent_drain) X(agent_info) X(agent_metrics) X(agent_open) \
  X(agent_prepare) X(agent_stats) X(backends) X(code_name) X(consensus) \
  X(error_code) X(error_free) X(error_message) X(grant_bind) X(grant_close) \
  X(grant_expect) X(grant_open) X(log_configure) X(op_cancel) X(op_extend) \
  X(op_release) X(op_wait) X(peer_add) X(peer_prepare) X(peer_release) \
  X(prepared_release) X(queue_close) X(queue_fd) X(queue_open) X(queue_poll) \
  X(queue_watch) X(receive) X(receive_wait_layer) X(region_register) \
  X(region_release) X(send) X(send_slice) X(spans_from_addresses) X(text_free) \
  X(transceiver_address) X(transceiver_cancel) X(transceiver_close) \
  X(transceiver_drain) X(transceiver_incarnation) X(transceiver_metrics) \
  X(transceiver_open) X(transceiver_probe) X(transceiver_stats) X(version) \
  X(queue_watch_layer) X(transceiver_cancel_remote_send) \
  X(transceiver_extend_remote_send) \
  X(write) X(agent_expect) X(peer_notify) X(scope_fence) X(scope_open) \
  X(spans_from_address_table) X(grant_open_for) X(read) X(send_deliveries) \
  X(offer) X(offer_withdraw) X(pull)
// clang-format on

// The functions of kvferry.h, without their prefix.
struct Functions {
// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a member.
#define KVF_DECLARE(name) decltype(&kvf_##name) name;
  KVF_FUNCTIONS(KVF_DECLARE)
#undef KVF_DECLARE
};

// It is loaded on first use, which needs the GIL, so that the package can be
// imported without it and KVFERRY_LIBRARY can choose it.
const Functions& Library();
bool IsLibraryLoaded();

// These two raise kvferry.Error.
[[noreturn]] void Raise(kvf_code code, std::string_view message);
void Check(kvf_error* error);

nb::str Text(std::string_view bytes);

// An interpreter that is shutting down ends any other thread that asks for the
// GIL, by unwinding its stack. That would abort here, so it stays asleep.
inline void RetakeGil(PyThreadState* state) noexcept {
  try {
    PyEval_RestoreThread(state);
  } catch (...) {
    while (true) pause();
  }
}

template <typename Body>
auto WithoutGil(Body body) noexcept {
  PyThreadState* state = PyEval_SaveThread();
  const auto result = body();
  RetakeGil(state);
  return result;
}

// Calls one of the library's functions without the GIL, and raises its error.
template <typename... Parameters>
void Call(kvf_error* (*function)(Parameters...),
          std::type_identity_t<Parameters>... arguments) {
  Check(WithoutGil([&] { return function(arguments...); }));
}

}  // namespace kvf::python

#endif  // KVFERRY_BINDINGS_PYTHON_NATIVE_LIBRARY_H_
