"""The elements of a request's cache, against transformers'. It gives state other types."""

import json
from collections import Counter

import in_transformers
import pytest
from ours import groups, saved
from public_models import PUBLIC_MODELS
from transformers import AutoConfig
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

# transformers has no code for the first, and routes the second's experts by real values.
LEFT_OUT = {"Nemotron-Super-49B", "DBRX"}


def elements(folder, tokens):
    counts = Counter()
    for name, size, element in groups(folder, tokens):
        kind = next((kind for kind in ("convolution", "state", "indexer") if kind in name), "kv")
        counts[kind] += size // element
    # transformers keeps an indexer's keys unquantised, so with no scales.
    counts["indexer"] = counts["indexer"] * 128 // 132
    return +counts


def telling_length(config):
    """Two whole windows or chunks. A recurrent layer takes a step for each token, so few else."""
    text = config.get("text_config") or config
    return 2 * (text.get("attention_chunk_size") or text.get("sliding_window") or 8)


@pytest.mark.parametrize("name", sorted(PUBLIC_MODELS.keys() - LEFT_OUT))
def test_elements_are_what_transformers_allocates(name, tmp_path):
    folder = saved(PUBLIC_MODELS[name], tmp_path)
    tokens = telling_length(PUBLIC_MODELS[name])
    assert elements(folder, tokens) == in_transformers.cached_elements(folder, tokens)


def without_optional_keys(config):
    """As older checkpoints are. The wider model tells a fixed head size from a derived one."""
    text = config.get("text_config") or config
    for key in ("head_dim", "layer_types", "sliding_window_pattern"):
        text.pop(key, None)
    if "hidden_size" in text:
        text["hidden_size"] *= 2
    return config


@pytest.mark.parametrize("change", [dict, without_optional_keys], ids=["whole", "sparse"])
@pytest.mark.parametrize("model_type", MODEL_FOR_CAUSAL_LM_MAPPING_NAMES)
def test_no_architecture_is_sized_wrongly(model_type, change, tmp_path):
    try:
        config = json.loads(AutoConfig.for_model(model_type).to_json_string(use_diff=False))
    except Exception as error:
        pytest.skip(f"transformers has no default config: {type(error).__name__}")
    folder = saved(change(config), tmp_path)
    tokens = telling_length(config)
    if not groups(folder, tokens):
        pytest.skip("refused")
    try:
        theirs = in_transformers.cached_elements(folder, tokens)
    except Exception as error:
        pytest.skip(f"transformers cannot run its default config: {type(error).__name__}")
    assert elements(folder, tokens) == theirs
