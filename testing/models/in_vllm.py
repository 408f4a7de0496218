"""What vLLM caches for a prompt. The model is built on the meta device, with no weights."""

import math
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from transformers import AutoConfig, LlamaConfig
from vllm import distributed
from vllm.config import VllmConfig, set_current_vllm_config
from vllm.engine.arg_utils import EngineArgs
from vllm.model_executor.model_loader.utils import initialize_model
from vllm.platforms.cpu import CpuPlatform
from vllm.utils.torch_utils import set_default_torch_dtype
from vllm.v1.kv_cache_interface import KVCacheSpec, MambaSpec


class _Keys(dict[str, Any]):
    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


class _DeciConfig(LlamaConfig):  # type: ignore[misc]
    """Stands in for the class in Nemotron-Super's own repository. It only holds the keys."""

    model_type = "nemotron-nas"

    def __init__(self, **keys: Any) -> None:
        blocks = keys.pop("block_configs", [])
        super().__init__(**keys)
        self.block_configs = [
            _Keys({name: _Keys(part) for name, part in block.items()}) for block in blocks
        ]


AutoConfig.register("nemotron-nas", _DeciConfig)


def _engine_config(folder: Path) -> VllmConfig:
    adapt = CpuPlatform.check_and_update_config

    # On some CPUs vLLM widens recurrent state to float32, as it does on no GPU.
    def adapt_all_but_state(config: VllmConfig) -> None:
        state_type = config.cache_config.mamba_ssm_cache_dtype
        adapt(config)
        config.cache_config.mamba_ssm_cache_dtype = state_type

    arguments = EngineArgs(
        model=str(folder),
        skip_tokenizer_init=True,
        enforce_eager=True,
        max_model_len=2048,
        language_model_only=True,
        enable_prefix_caching=False,
    )
    with mock.patch.object(
        CpuPlatform, "check_and_update_config", staticmethod(adapt_all_but_state)
    ):
        return arguments.create_engine_config()


def _specs(folder: Path) -> list[KVCacheSpec]:
    config = _engine_config(folder)
    with set_current_vllm_config(config):
        distributed.init_distributed_environment(1, 0, f"file://{folder}/store", 0, "gloo")
        # Which groups there are depends on the model.
        distributed.destroy_model_parallel()
        distributed.initialize_model_parallel()
        with set_default_torch_dtype(config.model_config.dtype), torch.device("meta"):
            initialize_model(config)
        layers = config.compilation_config.static_forward_context.values()
        specs = [
            layer.get_kv_cache_spec(config)
            for layer in layers
            if hasattr(layer, "get_kv_cache_spec")
            and not getattr(layer, "kv_sharing_target_layer_name", None)
        ]
    return [spec for spec in specs if spec is not None]


def cached_bytes(folder: Path, tokens: int) -> int:
    """Without the padding of pages, and the rounding of tokens up to blocks."""
    total = 0
    for spec in _specs(folder):
        if isinstance(spec, MambaSpec):
            states = zip(spec.shapes, spec.dtypes, strict=True)
            total += sum(math.prod(shape) * dtype.itemsize for shape, dtype in states)
            continue
        kept = min(tokens, getattr(spec, "sliding_window", None) or tokens)
        if chunk := getattr(spec, "attention_chunk_size", None):
            kept = (tokens - 1) % chunk + 1
        total += spec.real_page_size_bytes // spec.block_size * kept
    return total
