# The oldest Python that the package supports, and what its tests need.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.10
  - ml_dtypes
  - numpy
  - prometheus_client
  - pytest=9
  - pyyaml
  - tomli
