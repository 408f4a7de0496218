# The headers that the Python extension is built on, for a Python without nanobind's stable ABI.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.10
