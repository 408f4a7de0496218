"""unmap_events.py STEP...: after those steps, the other UCX must still hear of munmap."""

import ctypes
import mmap
import os
import sys

import neighbours

UCM_EVENT_VM_UNMAPPED = 1 << 17
kept = []


def ucx():
    kept.append(ctypes.CDLL("libucp.so.0"))
    assert hears_of_munmap()


def nixl():
    import nixl_cu12

    kept.append(nixl_cu12.nixl_agent("neighbour", nixl_cu12.nixl_agent_config(backends=["UCX"])))


def hears_of_munmap():
    with open("/proc/self/maps") as maps:
        (path,) = {
            line.split()[-1] for line in maps if "/libucm" in line and "-kvferry." not in line
        }
    ucm = ctypes.CDLL(path)
    heard = []
    handler = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(
        lambda *_: heard.append(True)
    )
    pages = mmap.mmap(-1, mmap.PAGESIZE)
    if ucm.ucm_set_event_handler(UCM_EVENT_VM_UNMAPPED, 0, handler, None) != 0:
        return False
    pages.close()
    ucm.ucm_unset_event_handler(UCM_EVENT_VM_UNMAPPED, handler, None)
    return bool(heard)


if __name__ == "__main__":
    for step in sys.argv[1:]:
        {"kvferry": neighbours.kvferry, "ucx": ucx, "nixl": nixl}[step]()
    print("heard" if hears_of_munmap() else "deaf", flush=True)
    if "nixl" in sys.argv:
        os._exit(0)  # Its wheel crashes at exit even alone, in the destructor of its libnl.
