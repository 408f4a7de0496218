#include "transfer/staging/codec/kernels.h"

#include <array>

namespace kvf::codec {

std::span<const Kernels* const> SupportedKernels() {
#ifdef __x86_64__
  static constexpr std::array kAll = {&kAvx512Kernels, &kAvx2Kernels,
                                      &kPortableKernels};
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2")) return std::span(kAll).last(1);
  if (!__builtin_cpu_supports("avx512vbmi2")) return std::span(kAll).last(2);
#else
  static constexpr std::array kAll = {&kPortableKernels};
#endif
  return kAll;
}

}  // namespace kvf::codec
