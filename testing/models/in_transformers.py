"""What transformers caches for a prompt. The model runs on the meta device, with no weights."""

from collections import Counter
from pathlib import Path

import torch
from transformers import AutoConfig, AutoModelForCausalLM


def cached_elements(folder: Path, tokens: int) -> Counter[str]:
    """The elements of each kind of cache, as they must be handed to another process."""
    config = AutoConfig.from_pretrained(folder).get_text_config(decoder=True)
    with torch.device("meta"), torch.no_grad():
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
        output = model.base_model(torch.zeros(1, tokens, dtype=torch.long), use_cache=True)
    cache = getattr(output, "past_key_values", None) or output.cache_params

    elements: Counter[str] = Counter()
    for layer in cache.layers:
        if getattr(layer, "keys", None) is not None:
            kept = layer.keys.shape[-2]
            # It has dropped the oldest token of a full window, which decode
            # needs to compute the prompt's last token again.
            wanted = min(kept + 1, tokens)
            elements["kv"] += (layer.keys.numel() + layer.values.numel()) // kept * wanted
        if getattr(layer, "indexer_keys", None) is not None:
            elements["indexer"] += layer.indexer_keys.numel()
        for inputs in getattr(layer, "conv_states", {}).values():
            if inputs is not None:
                # The next token pushes out the oldest input unread.
                elements["convolution"] += inputs[..., 1:].numel()
        for state in getattr(layer, "recurrent_states", {}).values():
            if state is not None:
                elements["state"] += state.numel()
    return +elements
