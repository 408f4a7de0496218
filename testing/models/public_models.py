"""The keys of published configs that bear on the cache, as their makers spell them."""

from typing import Any

Config = dict[str, Any]


def _model(
    model_type: str, name: str, layers: int, hidden: int, heads: int, kv_heads: int, **keys: Any
) -> Config:
    return {
        "model_type": model_type,
        "architectures": [f"{name}ForCausalLM"],
        "torch_dtype": "bfloat16",
        "num_hidden_layers": layers,
        "hidden_size": hidden,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        **keys,
    }


def _every(nth: int, rest: str, layers: int) -> list[str]:
    return ["full_attention" if (i + 1) % nth == 0 else rest for i in range(layers)]


def _nemotron_super_block(layer: int) -> Config:
    absent = layer in (6, 7, 11) or (42 <= layer <= 70 and layer != 52)
    return {
        "attention": {"no_op": absent, "n_heads_in_group": None if absent else 8},
        "ffn": {"no_op": False, "ffn_mult": 1.0},
    }


_LATENT = {"kv_lora_rank": 512, "qk_rope_head_dim": 64}
_DELTA_NET = {
    "head_dim": 256,
    "linear_conv_kernel_dim": 4,
    "linear_key_head_dim": 128,
    "linear_value_head_dim": 128,
    "linear_num_key_heads": 16,
}
_NEMOTRON_MAMBA = {"conv_kernel": 4, "mamba_head_dim": 64, "n_groups": 8}

# fmt: off
PUBLIC_MODELS: dict[str, Config] = {
    "Llama-3.1-8B": _model("llama", "Llama", 32, 4096, 32, 8),
    "Qwen3-8B": _model("qwen3", "Qwen3", 36, 4096, 32, 8, head_dim=128),
    "Mistral-7B-v0.1": _model("mistral", "Mistral", 32, 4096, 32, 8, sliding_window=4096),
    "DBRX": {
        "model_type": "dbrx", "architectures": ["DbrxForCausalLM"], "torch_dtype": "bfloat16",
        "n_layers": 40, "d_model": 6144, "n_heads": 48,
        "attn_config": {"kv_n_heads": 8, "rope_theta": 500000, "clip_qkv": 8.0},
    },
    "Falcon-7B": {
        "model_type": "falcon", "architectures": ["FalconForCausalLM"], "torch_dtype": "bfloat16",
        "num_hidden_layers": 32, "hidden_size": 4544, "num_attention_heads": 71,
        "multi_query": True,
    },
    "Falcon-40B": {
        "model_type": "falcon", "architectures": ["FalconForCausalLM"], "torch_dtype": "bfloat16",
        "num_hidden_layers": 60, "hidden_size": 8192, "num_attention_heads": 128,
        "multi_query": True, "new_decoder_architecture": True, "num_kv_heads": 8,
    },
    "Nemotron-Super-49B": _model(
        "nemotron-nas", "DeciLM", 80, 8192, 64, 8,
        block_configs=[_nemotron_super_block(layer) for layer in range(80)],
    ) | {"num_key_value_heads": None},
    "Gemma-3-27B": _model(
        "gemma3_text", "Gemma3", 62, 5376, 32, 16, head_dim=128, sliding_window=1024,
    ),
    "Gemma-3n-E4B": _model(
        "gemma3n_text", "Gemma3n", 35, 2048, 8, 2, head_dim=256, sliding_window=512,
        activation_sparsity_pattern=[0.0] * 35,  # Its real one cannot be built without weights.
        num_kv_shared_layers=15, layer_types=_every(5, "sliding_attention", 35),
    ),
    "Gemma-4-26B-A4B": _model(
        "gemma4_text", "Gemma4", 30, 2816, 16, 8, head_dim=256, sliding_window=1024,
        global_head_dim=512, num_global_key_value_heads=2, attention_k_eq_v=True,
        layer_types=_every(6, "sliding_attention", 30),
    ),
    "gpt-oss-120b": _model(
        "gpt_oss", "GptOss", 36, 2880, 64, 8, head_dim=64, sliding_window=128,
        layer_types=_every(2, "sliding_attention", 36),
    ),
    "Llama-4-Scout": _model(
        "llama4_text", "Llama4", 48, 5120, 40, 8, head_dim=128, attention_chunk_size=8192,
    ),
    "DeepSeek-V3": _model("deepseek_v3", "DeepseekV3", 61, 7168, 128, 128, **_LATENT),
    "DeepSeek-V3.2": _model(
        "deepseek_v32", "DeepseekV32", 61, 7168, 128, 128, **_LATENT, index_head_dim=128,
    ),
    "GLM-5.2": _model(
        "glm_moe_dsa", "GlmMoeDsa", 78, 6144, 64, 64, **_LATENT, index_head_dim=128,
        index_topk_freq=4, index_skip_topk_offset=3,
    ),
    "Qwen3.5-27B": _model(
        "qwen3_5_text", "Qwen3_5", 64, 5120, 24, 4, **_DELTA_NET, linear_num_value_heads=48,
        mamba_ssm_dtype="float32", layer_types=_every(4, "linear_attention", 64),
    ),
    "Qwen3-Next-80B": _model(
        "qwen3_next", "Qwen3Next", 48, 2048, 16, 2, **_DELTA_NET, linear_num_value_heads=32,
        full_attention_interval=4,
    ),
    "Nemotron-H-56B": _model(
        "nemotron_h", "NemotronH", 118, 8192, 64, 8, **_NEMOTRON_MAMBA, attention_head_dim=128,
        mamba_num_heads=256, ssm_state_size=256,
        hybrid_override_pattern="M-M-M-M*-" + "M-M-M-M-M*-" * 9 + "M-" * 5,
    ),
    "Nemotron-3-Nano": _model(
        "nemotron_h", "NemotronH", 52, 2688, 32, 2, **_NEMOTRON_MAMBA, head_dim=128,
        mamba_num_heads=64, ssm_state_size=128, mamba_ssm_cache_dtype="float32",
        hybrid_override_pattern="MEMEM*E" * 5 + "MEMEMEM*E" + "ME" * 4,
    ),
    "Jamba-v0.1": _model(
        "jamba", "Jamba", 32, 4096, 32, 8, attn_layer_period=8, attn_layer_offset=4,
        mamba_d_conv=4, mamba_d_state=16, mamba_expand=2,
    ),
    "Falcon-H1-7B": _model(
        "falcon_h1", "FalconH1", 44, 3072, 12, 2, head_dim=128, mamba_d_conv=4, mamba_d_ssm=3072,
        mamba_d_state=256, mamba_n_groups=1, mamba_n_heads=24, mamba_d_head=128,
    ),
    "Kimi-Linear-48B": _model(
        "kimi_linear", "KimiLinear", 27, 2304, 32, 32, **_LATENT,
        linear_attn_config={
            "num_heads": 32, "head_dim": 128, "short_conv_kernel_size": 4,
            "full_attn_layers": [4, 8, 12, 16, 20, 24, 27],
            "kda_layers": [layer for layer in range(1, 27) if layer % 4],
        },
    ),
    "LFM2-1.2B": _model(
        "lfm2", "Lfm2", 16, 2048, 32, 8, conv_L_cache=3,
        conv_dim=2048, block_dim=2048, block_ff_dim=12288,
        full_attn_idxs=[2, 5, 8, 10, 12, 14],
    ),
}
# fmt: on
