"""A prefill rank, which sends each layer as soon as the model has computed it.

Every rank runs the whole model, which keeps the example short, but holds and sends only
its own heads, as a tensor-parallel rank would.
"""

import multiprocessing
import signal

import kvferry
import transformers
from model import PagedCache, load, next_token


class StreamingCache(transformers.DynamicCache):
    """Calls `computed(layer, keys, values)` from within the forward pass."""

    def __init__(self, computed):
        super().__init__()
        self.computed = computed

    def update(self, keys, values, layer, *rest, **named):
        self.computed(layer, keys, values)
        return super().update(keys, values, layer, *rest, **named)


class Prefill:
    def __init__(self, model):
        self.model = model

    def listen(self, backend, tp_rank, tp_size):
        self.pages = PagedCache(self.model.config, "kv block token head dim", 16, tp_rank, tp_size)
        self.node = kvferry.Transceiver(self.pages.description, backend=backend)
        return self.node.address, self.node.incarnation

    def run(self, request_id, prompt, hang_at_layer=None):
        blocks = self.pages.allocate(len(prompt))
        with self.node.send(request_id, blocks, len(prompt), sliced=True) as session:

            def computed(layer, keys, values):
                if layer == hang_at_layer:
                    signal.pause()
                self.pages.store(layer, blocks, keys, values)
                session.send_slice(layers=layer)

            first_token = next_token(self.model, prompt, StreamingCache(computed))
            session.finish(aux=str(first_token).encode())
            return session.wait()


def serve(model_name, pipe):
    rank = Prefill(load(model_name))
    while True:
        try:
            method, arguments = pipe.recv()
        except EOFError:
            return
        pipe.send(getattr(rank, method)(*arguments))


class PrefillProcess:
    """Runs a `Prefill` in a process of its own. The pipe stands in for a router."""

    def __init__(self, model_name):
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(model_name, theirs), daemon=True)
        self.process.start()

    def start(self, method, *arguments):
        self._pipe.send((method, arguments))

    def answer(self):
        return self._pipe.recv()


def listen(ranks, backend):
    """Makes one tensor-parallel group of the processes, and maps addresses to incarnations."""
    for tp_rank, rank in enumerate(ranks):
        rank.start("listen", backend, tp_rank, len(ranks))
    return dict(rank.answer() for rank in ranks)
