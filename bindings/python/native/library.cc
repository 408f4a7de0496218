#include "bindings/python/native/library.h"

#include <dlfcn.h>

#include <memory>
#include <optional>
#include <string>

namespace kvf::python {
namespace {

std::optional<Functions> loaded;

void* Need(void* found) {
  if (found != nullptr) return found;
  Raise(KVF_UNSUPPORTED,
        std::string("cannot load the kvferry library: ") + dlerror() +
            "; install the wheel, or set KVFERRY_LIBRARY to the path of "
            "libkvferry.so");
}

Functions Load() {
  const auto path = nb::cast<nb::bytes>(
      nb::module_::import_("kvferry._library").attr("locate")());
  void* library = Need(dlopen(path.c_str(), RTLD_NOW));
#define KVF_FIND(name) \
  reinterpret_cast<decltype(&kvf_##name)>(Need(dlsym(library, "kvf_" #name))),
  return {KVF_FUNCTIONS(KVF_FIND)};
#undef KVF_FIND
}

}  // namespace

const Functions& Library() {
  if (!loaded) {
    // Another thread may get the GIL meanwhile, and finish first.
    const Functions functions = Load();
    if (!loaded) loaded = functions;
  }
  return *loaded;
}

bool IsLibraryLoaded() { return loaded.has_value(); }

void Raise(kvf_code code, std::string_view message) {
  const nb::module_ errors = nb::module_::import_("kvferry._errors");
  const nb::object error =
      errors.attr("Error")(Text(message), errors.attr("Code")(code));
  PyErr_SetObject(error.type().ptr(), error.ptr());
  throw nb::python_error();
}

void Check(kvf_error* error) {
  if (error == nullptr) return;
  const std::unique_ptr<kvf_error, void (*)(kvf_error*)> owner(
      error, Library().error_free);
  Raise(Library().error_code(error), Library().error_message(error));
}

nb::str Text(std::string_view bytes) {
  PyObject* text = PyUnicode_DecodeUTF8(
      bytes.data(), static_cast<Py_ssize_t>(bytes.size()), "replace");
  if (text == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(text);
}

}  // namespace kvf::python
