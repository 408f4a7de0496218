# What only the `kvferry` command needs, to read traces and model configs. All of
# it is compiled in. The library builds from environment.yml alone.
channels: [conda-forge, nodefaults]
dependencies:
  - libboost-headers=1.91
  - rapidjson=1.1.0.post20250205
  - zlib=1.3
