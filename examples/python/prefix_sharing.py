"""One replica offers the cache of a shared system prompt, and two others pull it.

Each replica is a process, and has a layout of its own. Choose a backend with KVFERRY_BACKEND.
"""

import hashlib
import multiprocessing

import kvferry
import numpy as np
import numpy.typing as npt

LAYERS, BLOCKS, HEADS, DIM = 2, 16, 4, 64
PROMPT = list(range(1000, 1048))
KEY = hashlib.sha256(repr(PROMPT).encode()).hexdigest()


def computed() -> npt.NDArray[np.float16]:
    """The prompt's cache, as prefill would make it: by layer, K and V, token, head and dim."""
    shape = (LAYERS, 2, len(PROMPT), HEADS, DIM)
    return np.random.default_rng(PROMPT).standard_normal(shape).astype(np.float16)


def pull(owner: str, block_size: int, tokens: int) -> str:
    """A replica whose request begins with `tokens` of the prompt."""
    memory = np.zeros((LAYERS, 2, BLOCKS, HEADS, block_size, DIM), np.float16)
    blocks = list(range(-(-tokens // block_size)))
    with kvferry.Transceiver(kvferry.KvCache(memory, "layer kv block head token dim")) as node:
        result = node.pull(KEY, owner, blocks, tokens).wait()
    if not result.ok:
        return f"{result.code}, so this replica would compute the prompt itself"
    landed = memory.swapaxes(3, 4).reshape(LAYERS, 2, -1, HEADS, DIM)[:, :, :tokens]
    if not np.array_equal(landed, computed()[:, :, :tokens]):
        raise RuntimeError("the cache differs")
    return f"pulled {tokens} tokens into blocks of {block_size}"


def main() -> None:
    memory = np.zeros((LAYERS, 2, BLOCKS, 16, HEADS, DIM), np.float16)
    blocks = [9, 2, 5]
    memory[:, :, blocks] = computed().reshape(LAYERS, 2, len(blocks), 16, HEADS, DIM)
    with (
        multiprocessing.get_context("spawn").Pool(2) as replicas,
        kvferry.Transceiver(kvferry.KvCache(memory, "layer kv block token head dim")) as node,
    ):
        offer = node.offer(KEY, blocks, len(PROMPT), lease=300)
        for report in replicas.starmap(pull, [(node.address, 32, 48), (node.address, 8, 20)]):
            print(report)

        offer.withdraw()
        memory[:, :, blocks] = 0  # They are free for another request.
        print(replicas.apply(pull, (node.address, 16, 48)))


if __name__ == "__main__":
    main()
