#ifndef KVFERRY_BINDINGS_PYTHON_NATIVE_HANDLE_H_
#define KVFERRY_BINDINGS_PYTHON_NATIVE_HANDLE_H_

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "bindings/python/native/library.h"

namespace kvf::python {

// Owns one of the library's handles, and keeps objects alive until that has
// been released: on close, on collection or at exit, and never in a fork. The
// collector cannot see those objects, so it never frees them first.
class Handle {
 public:
  using Release = kvf_error* (*)(uint64_t id);

  // It is made before the call that fills in `out()`, so that no failure can
  // leave work running with no owner. `kind` is a literal.
  static nb::object New(const char* kind, Release release,
                        nb::handle parent = {});
  // One that is closed at exit.
  static nb::object NewRoot(const char* kind, Release release);
  static Handle& Of(nb::handle object) { return *nb::inst_ptr<Handle>(object); }
  // Stops every copy, while the memory that it touches still exists.
  static void CloseRoots();

  Handle(const char* kind, Release release, nb::handle parent);
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle();

  template <typename Typed>
  Typed* out() {
    return reinterpret_cast<Typed*>(&id_);
  }
  // Raises unless it is open.
  uint64_t id() const;
  bool inherited() const;
  bool closed() const;
  // If not, what the library returned for it is still there, until the GIL is
  // next released.
  bool closing() const { return closers_ > 0 || closed(); }

  void Hold(nb::handle object);
  void Close();

 private:
  kvf_error* ReleaseOnce() noexcept;

  const char* kind_;
  Release release_;
  nb::object parent_;
  // Shared with the parent, so that a close waits for the parent's to finish.
  std::shared_ptr<std::mutex> releasing_;
  uint64_t id_ = 0;
  uint64_t forks_;
  int closers_ = 0;
  bool root_ = false;
  std::atomic<bool> released_ = false;
  std::vector<nb::object> held_;
};

}  // namespace kvf::python

#endif  // KVFERRY_BINDINGS_PYTHON_NATIVE_HANDLE_H_
