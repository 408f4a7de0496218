# What only the `kvferry` command needs, to read traces, model configs and the
# messages between its processes. All of it is compiled in.
# The library builds from environment.yml alone.
channels: [conda-forge, nodefaults]
dependencies:
  - cereal=1.3.2
  - libboost-headers=1.91
  - rapidjson=1.1.0.post20250205
  - zlib=1.3
