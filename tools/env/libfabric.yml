# The libfabric that ships. conda-forge has no headers for 2.x, so the plugin is
# built with those of environment.yml, and runs with either.
channels: [conda-forge, nodefaults]
dependencies:
  - libfabric1=2.6.0
