"""The bytes of a request, against vLLM's."""

import in_vllm
import pytest
from ours import request_bytes, saved
from public_models import PUBLIC_MODELS

# Beyond every window, and within the second of Llama 4's chunks.
TOKENS = 9000
# vLLM cannot build these without a GPU.
LEFT_OUT = {"DeepSeek-V3.2", "GLM-5.2", "Kimi-Linear-48B", "Nemotron-3-Nano"}


@pytest.mark.parametrize("name", sorted(PUBLIC_MODELS.keys() - LEFT_OUT))
def test_bytes_are_what_vllm_allocates(name, tmp_path):
    folder = saved(PUBLIC_MODELS[name], tmp_path)
    assert request_bytes(folder, TOKENS) == in_vllm.cached_bytes(folder, TOKENS)
