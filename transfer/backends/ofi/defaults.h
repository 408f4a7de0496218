// Settings that libfabric takes only from the environment, which is the host's
// and not ours to change. The bundled copy calls kvferry_ofi_getenv in place of
// getenv, and so has them anyway.
#ifndef KVFERRY_TRANSFER_BACKENDS_OFI_DEFAULTS_H_
#define KVFERRY_TRANSFER_BACKENDS_OFI_DEFAULTS_H_

namespace kvf::ofi {

bool IsBundled();

}  // namespace kvf::ofi

#endif  // KVFERRY_TRANSFER_BACKENDS_OFI_DEFAULTS_H_
