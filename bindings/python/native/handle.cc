#include "bindings/python/native/handle.h"

#include <pthread.h>

#include <set>
#include <string>
#include <utility>

namespace kvf::python {
namespace {

// How many forks lie between this process and the one that loaded the module.
uint64_t Forks() {
  static uint64_t forks = [] {
    pthread_atfork(nullptr, nullptr, [] { ++forks; });
    return 0;
  }();
  return forks;
}

std::set<Handle*>& Roots() {
  static auto* roots = new std::set<Handle*>;
  return *roots;
}

}  // namespace

nb::object Handle::New(const char* kind, Release release, nb::handle parent) {
  nb::object object = nb::inst_alloc(nb::type<Handle>());
  new (&Of(object)) Handle(kind, release, parent);
  nb::inst_mark_ready(object);
  return object;
}

nb::object Handle::NewRoot(const char* kind, Release release) {
  nb::object object = New(kind, release);
  Roots().insert(&Of(object));
  Of(object).root_ = true;
  return object;
}

void Handle::CloseRoots() {
  std::vector<nb::object> roots;
  for (const Handle* root : Roots()) roots.push_back(nb::find(root));
  for (const nb::object& root : roots) {
    if (root.is_valid()) Of(root).Close();
  }
}

Handle::Handle(const char* kind, Release release, nb::handle parent)
    : kind_(kind),
      release_(release),
      parent_(nb::borrow(parent)),
      releasing_(parent ? Of(parent).releasing_
                        : std::make_shared<std::mutex>()),
      forks_(Forks()) {}

Handle::~Handle() {
  if (root_) Roots().erase(this);
  kvf_error* error = ReleaseOnce();
  if (error == nullptr) return;
  // The library may still be using them.
  for (nb::object& object : held_) object.release();
  Library().error_free(error);
}

uint64_t Handle::id() const {
  if (inherited()) {
    Raise(KVF_INVALID_HANDLE,
          std::string("this ") + kind_ +
              " was opened before fork(), and works only in the process that "
              "opened it");
  }
  if (closed())
    Raise(KVF_INVALID_HANDLE, std::string("this ") + kind_ + " is closed");
  return id_;
}

bool Handle::inherited() const { return forks_ != Forks(); }

bool Handle::closed() const {
  return released_ || (parent_.is_valid() && Of(parent_).closed());
}

void Handle::Hold(nb::handle object) {
  if (!object.is_none() && !released_) held_.push_back(nb::borrow(object));
}

void Handle::Close() {
  if (inherited()) return;
  Check(ReleaseOnce());
  // Their finalizers may call back.
  const std::vector<nb::object> dropped = std::exchange(held_, {});
}

kvf_error* Handle::ReleaseOnce() noexcept {
  if (id_ == 0 || released_ || inherited()) return nullptr;
  const Functions& library = Library();
  ++closers_;
  kvf_error* failure = WithoutGil([&]() -> kvf_error* {
    const std::lock_guard lock(*releasing_);
    kvf_error* error = released_ ? nullptr : release_(id_);
    // With that code, it went with its agent.
    if (error != nullptr && library.error_code(error) != KVF_INVALID_HANDLE)
      return error;
    library.error_free(error);
    released_ = true;
    return nullptr;
  });
  --closers_;
  return failure;
}

}  // namespace kvf::python
