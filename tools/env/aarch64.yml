# A cross compiler, to check that the portable code builds for aarch64.
channels: [conda-forge, nodefaults]
dependencies:
  - gxx_impl_linux-aarch64=14
