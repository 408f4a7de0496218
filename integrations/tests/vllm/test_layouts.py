"""Caches that differ between the sides, and caches that are refused."""

import kvferry
import models
import pytest
from engine import Engine, EngineError
from flow import Pair, prompt_of, right_answer
from vllm.v1.kv_cache_layout import KVCacheLayout

PROMPT = prompt_of(150)


def check(both):
    """A new prompt, one that shares its start, one that extends it, and a short one."""
    prompts = [PROMPT, PROMPT[:100] + prompt_of(77, 1), PROMPT + prompt_of(300, 2), prompt_of(9, 3)]
    for number, prompt in enumerate(prompts):
        assert both.serve(f"r{number}", prompt) == right_answer(prompt)
        assert both.computed_on_decode(f"r{number}") == 1
    both.drain()
    assert {code for _, code in both.prefill.outcomes() + both.decode.outcomes()} == {"OK"}


def attention(**how):
    return [(models.Attention, how)] * 4


@pytest.mark.parametrize("layout", [layout.name for layout in KVCacheLayout])
def test_each_memory_order_sends_and_receives(pair, layout):
    check(pair(prefill={"layout": layout}, decode={"tp": 2}))
    check(pair(prefill={"tp": 2}, decode={"layout": layout}))


@pytest.mark.parametrize(("prefill", "decode"), [(1, 4), (4, 2), (8, 2), (2, 8)])
def test_tensor_parallel_sizes_may_differ(pair, prefill, decode):
    check(pair(prefill={"tp": prefill}, decode={"tp": decode}))


def test_pipeline_parallel_sizes_may_differ(pair):
    check(pair(prefill={"pp": 2, "tp": 2}, decode={"pp": 4}))


def test_a_kernel_may_split_blocks(pair):
    check(pair(prefill={"block_size": 64, "kernel_block_size": 16}, decode={"block_size": 32}))


@pytest.mark.parametrize("overlapped", [False, True])
@pytest.mark.parametrize(("prefill", "decode"), [(16, 64), (64, 16)])
@pytest.mark.parametrize(
    "name",
    [
        "FULL",
        "MLA",
        "WINDOWED",
        "FULL_AND_WINDOW",
        "FULL_AND_CHUNKED",
        "FULL_AND_MAMBA2",
        "FULL_AND_GDN",
    ],
)
def test_each_kind_of_cache_moves_between_block_and_tensor_parallel_sizes(
    pair, name, prefill, decode, overlapped
):
    sides = {"block_size": prefill, "tp": 2}, {"block_size": decode, "tp": 4}
    check(pair(getattr(models, name), *sides, overlapped=overlapped))


@pytest.mark.parametrize("name", ["FULL_AND_WINDOW", "FULL_AND_MAMBA2"])
def test_hybrid_caches_move_without_prefix_caching(pair, name):
    check(pair(getattr(models, name), prefix_caching=False))


@pytest.mark.parametrize(
    "backend",
    ["FLASH_ATTN", "FLASHINFER", "FLEX_ATTENTION", "TRITON_FLASH_ATTN", "TRITON_FLASHINFER"],
)
def test_the_sides_may_differ_in_attention_back_end(pair, start, backend):
    both = pair()
    both.decode = start(attention(backend=backend), role="kv_consumer")
    check(both)


@pytest.mark.parametrize("backend", ["TOKENSPEED_MLA", "FLASHINFER_MLA", "FLASHINFER_MLA_SPARSE"])
def test_the_sides_may_differ_in_mla_back_end(pair, start, backend):
    both = pair(models.MLA)
    both.decode = start(attention(backend=backend), role="kv_consumer")
    check(both)


@pytest.mark.parametrize(
    ("name", "cache_dtype"), [("SPARSE", "auto"), ("SPARSE_FP8", "fp8_ds_mla")]
)
def test_sparse_mla_moves_with_its_indexer(pair, name, cache_dtype):
    sides = {"block_size": 64, "tp": 2}, {"block_size": 128, "pp": 2}
    check(pair(getattr(models, name), *sides, cache_dtype=cache_dtype))


@pytest.mark.parametrize("backend", ["TRITON_ATTN", "TRITON_MLA"])
def test_bfloat16_lands_as_fp8_with_the_models_scales(start, backend):
    def side(role, **spec):
        model = [(models.Scaled, {"backend": backend, "spec_changes": spec})] * 4
        how = {"cache_dtype": "fp8", "tp": 2} if spec else {}
        return start(model, role=role, convert=True, **how)

    both = Pair(side("kv_producer"), side("kv_consumer", **models.FP8))
    check(both)
    assert both.prefill.bytes_moved() == 2 * both.decode.bytes_moved()


def test_convert_on_one_side_alone_is_a_mismatch(pair):
    both = pair(decode={"convert": True})
    assert both.serve("r", PROMPT) == ("error", [])
    assert both.decode.outcomes() == {("receive", "MISMATCH"): 1}


@pytest.mark.parametrize(("prefill", "decode"), [(1, 2), (4, 2), (2, 1)])
def test_mamba2_with_one_group_moves_between_tensor_parallel_sizes(pair, prefill, decode):
    check(pair(models.FULL_AND_ONE_GROUP, {"tp": prefill}, {"tp": decode}, convert=True))


def test_the_cpu_back_end_does_not_take_the_cache_of_another(pair, start):
    both = pair()
    both.decode = start(attention(backend="CPU_ATTN"), role="kv_consumer")
    assert both.serve("r", PROMPT) == ("error", [])
    both.drain()
    assert both.decode.outcomes() == {("receive", "MISMATCH"): 1}


def test_other_recurrent_state_moves_only_between_equal_ranks(pair):
    check(pair(models.FULL_AND_LINEAR, tp=2))
    both = pair(models.FULL_AND_LINEAR, prefill={"tp": 2})
    assert both.serve("r", PROMPT) == ("error", [])
    both.drain()
    assert both.decode.outcomes() == {("receive", "MISMATCH"): 1}


@pytest.mark.parametrize(
    ("model", "settings", "cause"),
    [
        (attention(backend="ROCM_ATTN"), {}, "attention back end ROCM_ATTN"),
        (attention(backend="ROCM_AITER_FA"), {}, "attention back end .*AiterFlashAttention"),
        (attention(backend="CPU_ATTN", isa="amx"), {}, "CPU_ATTN's amx layout"),
        (attention(spec_changes={"state_content_bytes": 20}), {}, "packed or compressed"),
        (attention(backend="B12X"), {}, "packed or compressed"),
        ([(models.Indexer, {"spec_changes": {"head_size": 68}})] * 4, {}, "layout of indexer"),
        (models.FULL, {"streaming": "yes"}, "streaming must be true or false"),
        (models.FULL, {"lease": "long"}, "lease must be a positive number"),
        (models.FULL, {"chunk_sise": 4096}, "chunk_size"),
    ],
)
def test_what_is_not_known_is_refused_at_start(start, model, settings, cause):
    with pytest.raises(EngineError, match=f"Error: .*{cause}"):
        start(model, role="kv_both", **settings)


def test_another_release_starts_only_when_asked_to(monkeypatch):
    monkeypatch.setattr("vllm.__version_tuple__", (0, 36, 0))
    with pytest.raises(kvferry.Error, match="any_version"):
        Engine(role="kv_both")
    assert Engine(role="kv_both", any_version=True).idle()
