"""Takes real models' caches, and reports how they compress and what FP8 does to the output.

Each bfloat16 cache is kept in dist/caches, for `./dev bench peers --cache`.
"""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import Any

import kvferry
import torch
import transformers

_ROOT = Path(__file__).parents[1]
_MODELS = ("HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2")
_PROMPT_TOKENS, _LATER_TOKENS = 768, 256
_TYPES = ("bfloat16", "float32", "float16", "float8_e4m3fn", "float8_e5m2")
_AXES = "layer kv block token head dim"


def _move(
    source: torch.Tensor, landed: torch.Tensor, scales: tuple[Any, Any] = (None, None)
) -> kvferry.Result:
    sender, receiver = (
        kvferry.Transceiver(
            kvferry.KvCache(cache, _AXES, scales=its_scales, convert=True), compress="on"
        )
        for cache, its_scales in zip((source, landed), scales, strict=True)
    )
    with sender, receiver, sender.send("cache", [0], _PROMPT_TOKENS):
        result = receiver.receive("cache", [sender.address], [0], _PROMPT_TOKENS).wait()
    if not result.ok:
        raise SystemExit(result.message)
    return result


def _as_fp8(cache: torch.Tensor, kind: torch.dtype) -> tuple[torch.Tensor, torch.Tensor]:
    """Each layer's K and V is scaled to fill the type. Returns that, and what it stands for."""
    scales = cache.abs().amax(dim=(2, 3, 4, 5)).float() / torch.finfo(kind).max
    narrow, wide = torch.empty_like(cache, dtype=kind), torch.empty_like(cache)
    _move(cache, narrow, (None, scales))
    _move(narrow, wide, (scales, None))
    return narrow, wide


def _prefill(model: Any, prompt: torch.Tensor) -> torch.Tensor:
    layers = model(prompt, use_cache=True, logits_to_keep=1).past_key_values.layers
    stacked = torch.stack([torch.stack([layer.keys, layer.values]) for layer in layers])
    return stacked.transpose(3, 4).contiguous()


def _continue(model: Any, cache: torch.Tensor, later: torch.Tensor) -> tuple[torch.Tensor, float]:
    """The likeliest token after each of `later`, and the perplexity of those."""
    past = transformers.DynamicCache()
    for number, (keys, values) in enumerate(cache.float().transpose(3, 4)):
        past.update(keys, values, number)
    logits = model(later, past_key_values=past).logits[0]
    loss = torch.nn.functional.cross_entropy(logits[:-1], later[0, 1:])
    return logits.argmax(-1), float(loss.exp())


def _measure(name: str, text: str, output: Path) -> None:
    tokens = transformers.AutoTokenizer.from_pretrained(name)(text, return_tensors="pt").input_ids
    prompt, later = tokens[:, : _PROMPT_TOKENS + _LATER_TOKENS].split(_PROMPT_TOKENS, dim=1)
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    exact = _prefill(model, prompt)
    cache = exact.bfloat16()
    choices, perplexity = _continue(model, cache, later)

    print(f"\n{name}, {_PROMPT_TOKENS} tokens; perplexity after them {perplexity:.3f}")
    effects = {}
    for type_name in _TYPES:
        kind = getattr(torch, type_name)
        source = exact.to(kind)
        if kind.itemsize == 1:
            source, wide = _as_fp8(cache, kind)
            its_choices, its_perplexity = _continue(model, wide, later)
            effects[type_name] = (
                f"{float((its_choices == choices).float().mean()):.1%} of the next tokens are "
                f"the same, and perplexity changes by {its_perplexity / perplexity - 1:+.2%}"
            )
        landed = torch.empty_like(source)
        result = _move(source, landed)
        if not torch.equal(source.view(torch.uint8), landed.view(torch.uint8)):
            raise SystemExit(f"the {type_name} cache changed on its way")
        ratio = result.bytes / result.wire_bytes
        print(f"  {type_name:14} compresses {ratio:.3f}x  {effects.get(type_name, '')}")

    file = output / f"{Path(name).name}.bf16"
    cache.view(torch.int16).numpy().tofile(file)
    file.with_suffix(".json").write_text(json.dumps(effects))
    print(f"  wrote {file}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench caches", description=__doc__)
    parser.add_argument("models", nargs="*", default=_MODELS, help="Hugging Face names, or folders")
    models = parser.parse_args().models
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_grad_enabled(False)
    output = _ROOT / "dist" / "caches"
    output.mkdir(parents=True, exist_ok=True)
    text = " ".join((_ROOT / "LICENSE").read_text(encoding="utf-8").split())
    for name in models:
        _measure(name, text, output)


if __name__ == "__main__":
    main()
