"""neighbours.py STEP...: takes the steps in order, in one process, then all again."""

import ctypes
import os
import sys
import uuid


def kvferry():
    import kvferry
    import numpy as np

    for backend in (listed.name for listed in kvferry.backends(load=False)):
        source, landed = np.ones((1, 2, 4, 8), np.uint8), np.zeros((1, 2, 4, 8), np.uint8)
        prefill, decode = (
            kvferry.Transceiver(
                kvferry.KvCache(memory, "block token dim"), backend=backend, secret="s" * 32
            )
            for memory in (source, landed)
        )
        with prefill, decode, prefill.send("r", [0, 1], 8):
            result = decode.receive("r", prefill.address, [0, 1], 8).wait()
        assert result.ok and landed.all(), result


def torch():
    import torch
    import zmq
    from google.protobuf import struct_pb2

    # Formatting a number in C++ crashes where two C++ runtimes share symbols.
    try:
        torch.ones(2, 3) @ torch.ones(2, 3)
    except RuntimeError as error:
        assert "2x3" in str(error)
    message = struct_pb2.Value(string_value="ferry")
    assert struct_pb2.Value.FromString(message.SerializeToString()) == message
    with zmq.Context() as context, context.socket(zmq.PAIR) as socket:
        socket.bind(f"inproc://{uuid.uuid4()}")


def globally():
    """Has later imports offer their symbols to every library, as some programs do."""
    sys.setdlopenflags(os.RTLD_NOW | os.RTLD_GLOBAL)


def transports():
    """Loads another UCX and libfabric by name, as MPI or an NCCL plugin would."""
    for name in ("libucp.so.0", "libfabric.so.1"):
        ctypes.CDLL(name, os.RTLD_GLOBAL)


if __name__ == "__main__":
    for step in 2 * sys.argv[1:]:
        globals()[step]()
    with open("/proc/self/maps") as maps:
        print(maps.read())
