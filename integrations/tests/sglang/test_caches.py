"""SGLang's real pools with no server, for what cannot be served on a CPU."""

import types

import kvferry
import pytest
import torch
from kvferry.integrations.sglang.cache import Model, Pools
from kvferry.integrations.sglang.first_token import FirstTokenRows
from kvferry.integrations.sglang.settings import lease_seconds
from sglang.srt.configs.mamba_utils import Mamba2CacheParams, Mamba2StateShape
from sglang.srt.disaggregation.base.conn import StateType
from sglang.srt.disaggregation.utils import MetadataBuffers
from sglang.srt.mem_cache import memory_pool

PAGE, HEADS, HEAD_DIM, GROUPS, STATE = 4, 4, 8, 2, 16
COMMON = {"size": 32, "page_size": PAGE, "device": "cpu", "enable_memory_saver": False}


def attention(kind=memory_pool.MHATokenToKVPool, dtype=torch.float32, **more):
    return kind(**COMMON, dtype=dtype, head_num=1, head_dim=8, layer_num=1, **more)


def describe(pool, states=(), state_pool=None, tp_size=1, is_mamba2=False, tp_rank=0):
    args = types.SimpleNamespace(state_types=states, page_size=PAGE)
    return Pools(args, pool, state_pool, Model(tp_size, 1, 1, None, is_mamba2, tp_rank))


def mamba2(tp_size):
    shape = Mamba2StateShape.create(
        tp_world_size=tp_size,
        intermediate_size=HEADS * HEAD_DIM,
        n_groups=GROUPS,
        num_heads=HEADS,
        head_dim=HEAD_DIM,
        state_size=STATE,
        conv_kernel=4,
    )
    parameters = Mamba2CacheParams(shape=shape, layers=[1])
    return memory_pool.MambaPool(
        size=3, spec_state_size=0, cache_params=parameters, mamba_layer_ids=[1], device="cpu"
    )


def move(senders, receiver, states=None):
    """Five tokens, from pages 1 and 2 to pages 4 and 3, and state from slot 1 to slot 2."""
    nodes = [kvferry.Transceiver(pools.kv_cache()) for pools in senders]
    sends = [
        node.send("r", pools.blocks(5, [1, 2], states and [[1]]), 5)
        for node, pools in zip(nodes, senders, strict=True)
    ]
    with kvferry.Transceiver(receiver.kv_cache()) as decode:
        blocks = receiver.blocks(5, [4, 3], states and [[2]])
        result = decode.receive("r", [node.address for node in nodes], blocks, 5).wait()
        assert all(send.wait().ok == result.ok for send in sends)
    return result


@pytest.mark.parametrize("known", [True, False], ids=["mamba2", "unknown sections"])
def test_state_moves_between_unequal_sizes_only_where_its_sections_are_known(known):
    halves, whole = [mamba2(2), mamba2(2)], mamba2(1)
    for half in halves:
        half.mamba_cache.conv[0].normal_()
        half.mamba_cache.temporal.normal_()
    states = [StateType.MAMBA]
    senders = [describe(attention(), states, half, 2, known, at) for at, half in enumerate(halves)]
    result = move(senders, describe(attention(), states, whole, 1, known), states)
    if not known:
        assert result.code == kvferry.Code.MISMATCH and "of 2 ranks" in result.message
        return
    x, b, c = zip(*(it.mamba_cache.conv[0][0, 1].split([16, 16, 16]) for it in halves), strict=True)
    assert torch.equal(whole.mamba_cache.conv[0][0, 2], torch.cat([*x, *b, *c]))
    temporal = torch.cat([half.mamba_cache.temporal[0, 1] for half in halves])
    assert torch.equal(whole.mamba_cache.temporal[0, 2], temporal)


def test_fp8_with_values_of_another_size_moves_only_to_the_same_type():
    def fp8(dtype=torch.float8_e4m3fn):
        return attention(dtype=dtype, v_head_dim=4)

    source, landed = fp8(), fp8()
    source.v_buffer[0].random_(1, 100)
    assert move([describe(source)], describe(landed)).ok
    assert torch.equal(landed.v_buffer[0][[16, 17, 18, 19, 12]], source.v_buffer[0][4:9])
    assert not landed.v_buffer[0][13:16].any()
    assert move([describe(source)], describe(fp8(torch.float8_e5m2))).code == kvferry.Code.MISMATCH


@pytest.mark.parametrize("kind", sorted(set(StateType) - {StateType.SWA, StateType.MAMBA}))
def test_other_state_is_refused_by_name(kind):
    with pytest.raises(kvferry.Error, match=f"UNSUPPORTED: .* state of the kind {kind.name},"):
        describe(attention(), [kind])


def test_other_pools_and_layouts_are_refused_by_name():
    with pytest.raises(kvferry.Error, match="the cache layout hnd"):
        describe(attention(kv_cache_layout="hnd"))
    with pytest.raises(kvferry.Error, match="a cache of the kind MHATokenToKVPoolFP4"):
        describe(attention(memory_pool.MHATokenToKVPoolFP4))


def first_tokens(**settings):
    buffers = MetadataBuffers(2, 16, torch.float32, max_sampling_mask_tokens=0, **settings)
    args = types.SimpleNamespace()
    args.aux_data_ptrs, args.aux_data_lens, args.aux_item_lens = buffers.get_buf_infos()
    return buffers, FirstTokenRows(args, "cpu")


def test_a_first_token_lands_only_in_a_row_of_the_same_layout():
    (source, prefill), (landed, decode) = first_tokens(), first_tokens()
    source.output_ids[0, 0] = 17
    decode.write(1, prefill.read(0))
    assert landed.output_ids[:, 0].tolist() == [0, 17]
    with pytest.raises(kvferry.Error, match="no metadata row 2"):
        decode.write(2, prefill.read(0))
    _kept, narrower = first_tokens(max_top_logprobs_num=32)
    with pytest.raises(kvferry.Error, match=r"MISMATCH.*--disaggregation-max-top-logprobs-num"):
        narrower.write(0, prefill.read(0))
    with pytest.raises(kvferry.Error, match="bytes of metadata for a first token"):
        first_tokens(max_top_logprobs_num=1 << 18)


@pytest.mark.parametrize("value", ["0", "-1", "nan", "inf", "soon"])
def test_a_bad_lease_is_refused_by_name(monkeypatch, value):
    monkeypatch.setenv("KVFERRY_LEASE", value)
    with pytest.raises(kvferry.Error, match=f"KVFERRY_LEASE must be .*'{value}'"):
        lease_seconds()
