"""The decode rank. It never sees the prompt: only its length, and its KV cache."""

import kvferry
import transformers
from model import PagedCache, next_token


class TransferFailed(Exception):
    pass


class Decode:
    def __init__(self, model, backend):
        self.model = model
        # Neither the layout nor the block size is prefill's.
        self.pages = PagedCache(model.config, "block kv head token dim", 32)
        self.node = kvferry.Transceiver(self.pages.description, backend=backend)

    def run(self, request_id, peers, prompt_length, count):
        """The generated tokens, and the transfer's result."""
        blocks = self.pages.allocate(prompt_length)
        result = self.node.receive(
            request_id, peers, blocks, prompt_length, incarnations=peers.values()
        ).wait()
        if not result.ok:
            raise TransferFailed(f"{result.code}: {result.message}")
        return self.generate(blocks, prompt_length, int(result.aux), count), result

    def generate(self, blocks, prompt_length, first_token, count):
        past = transformers.DynamicCache()
        for layer in range(len(self.pages.layers)):
            past.update(*self.pages.fetch(layer, blocks, prompt_length), layer)
        tokens = [first_token]
        while len(tokens) < count and tokens[-1] != self.model.generation_config.eos_token_id:
            tokens.append(next_token(self.model, tokens[-1:], past))
        return tokens
