"""Conversion between element types, held to ml_dtypes."""

import ctypes
import itertools
import platform

import kvferry
import ml_dtypes
import numpy as np
import pytest
from helpers import BACKENDS, PATIENCE, SHAPE, move, noise, succeed, zeros

BF16, E4M3, E5M2 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2
TYPES = [np.dtype(kind) for kind in (np.float32, BF16, np.float16, E4M3, E5M2)]
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def converted(source, to, source_scale=1, scale=1):
    to, wide = np.dtype(to), source.astype(np.float32)
    largest = np.float32(ml_dtypes.finfo(to).max)
    values = np.clip(wide * np.float32(source_scale) / np.float32(scale), -largest, largest)
    return (np.where(np.isinf(wide), wide, values) if to.itemsize > 1 else values).astype(to)


def assert_same(landed, expected):
    bits, is_number = f"u{landed.itemsize}", ~np.isnan(expected.astype(np.float32))
    assert np.array_equal(np.isnan(landed.astype(np.float32)), ~is_number)
    assert np.array_equal(landed.view(bits)[is_number], expected.view(bits)[is_number])


def patterns(kind):
    """Every one; or for float32, all that lie on or beside a tie of any narrower type."""
    if kind.itemsize < 4:
        return np.arange(1 << 8 * kind.itemsize).astype(f"u{kind.itemsize}").view(kind)
    return ((np.arange(1 << 20) << 12)[:, None] + [-1, 0, 1]).astype(np.uint32).ravel().view(kind)


def normal(shape, kind=BF16):
    return (np.random.default_rng(3).normal(size=shape) * 20).astype(kind)


def move_values(rank, source, to, source_scale=None, scale=None):
    landed = np.zeros(source.shape, to)
    sender, receiver = (
        rank([values.reshape(1, -1)], "block dim", scales=it and [it], convert=values is landed)
        for values, it in ((source, source_scale), (landed, scale))
    )
    result = move(sender, receiver, [0], [0], tokens=1)
    assert result.bytes == landed.nbytes
    assert result.wire_bytes == min(source.nbytes, landed.nbytes)
    return landed


@pytest.mark.parametrize(("kind", "to"), list(itertools.product(TYPES, TYPES)), ids=str)
def test_every_pattern_of_every_pair(rank, kind, to):
    source = patterns(kind)
    assert_same(move_values(rank, source, to), source if kind == to else converted(source, to))
    assert_same(move_values(rank, source, to, 1.7, 0.013), converted(source, to, 1.7, 0.013))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it names x86's rounding mode")
def test_the_hosts_rounding_mode_changes_nothing(rank):
    source, libm = patterns(np.dtype(BF16)), ctypes.CDLL("libm.so.6")
    expected = converted(source, np.float16, 1, 3)
    libm.fesetround(0x800)  # Upward, here and in the threads that begin now.
    try:
        landed = move_values(rank, source, np.float16, 1, 3)
        assert libm.fegetround() == 0x800
    finally:
        libm.fesetround(0)
    assert_same(landed, expected)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("kind", "to"), [(BF16, E4M3), (E5M2, np.float32)])
def test_with_a_change_of_layout_and_of_parallel_shape(closing, backend, kind, to):
    model = normal((4, 2, 6, 16, 4, 40), kind)
    scales = np.linspace(0.1, 2, 8).reshape(4, 2)
    options = {"backend": backend, "peer_timeout": PATIENCE, "chunk_size": 9999, "compress": "on"}
    senders = [
        kvferry.KvCache(heads, tp_rank=tp, tp_size=2, pp_rank=pp, pp_size=2, first_layer=2 * pp)
        for pp, layers in enumerate(np.split(model, 2))
        for tp, heads in enumerate(np.split(layers, 2, axis=4))
    ]
    senders = [closing(kvferry.Transceiver(cache, **options)) for cache in senders]
    landed = np.zeros((4, 3, 4, 2, 40, 32), to)
    cache = kvferry.KvCache(landed, "block head kv dim token", scales=scales, convert=True)
    receiver = closing(kvferry.Transceiver(cache, checksum=True, **options))

    sends = [node.send("r", range(6), 96, sliced=True) for node in senders]
    for send in sends:
        send.send_slice(tokens=range(37))
        send.send_slice(tokens=range(37, 96), last=True)
    succeed(*sends, receiver.receive("r", [node.address for node in senders], range(3), 96))

    expected = converted(model, to, 1, scales.reshape(4, 2, 1, 1, 1, 1))
    assert_same(landed.transpose(0, 3, 1, 5, 2, 4).reshape(model.shape), expected)


def test_groups_convert_on_either_side_or_not_at_all(rank):
    """Their odd sizes would leave the wider elements across the ends of chunks."""
    kinds = {"plain": ("u1", "u1"), "down": (BF16, E4M3), "up": (BF16, "f4"), "half": ("f4", "f2")}
    sources = {name: normal((1, 1, 700_001), pair[0]) for name, pair in kinds.items()}
    landed = {name: np.zeros((1, 1, 700_001), pair[1]) for name, pair in kinds.items()}
    sender, receiver = (
        rank([kvferry.Group(it, "block dim", name=name) for name, it in side.items()], convert=True)
        for side in (sources, landed)
    )
    result = move(sender, receiver, [[0]] * 4, [[0]] * 4, tokens=1)
    assert result.wire_bytes == (1 + 1 + 2 + 2) * 700_001
    assert np.array_equal(landed.pop("plain"), sources["plain"])
    for name, values in landed.items():
        assert_same(values, converted(sources[name], values.dtype))


def test_bytes_are_given_their_type_and_scales_follow_the_layers(rank):
    source = dict(zip((2, 0, 1), normal((3, *SHAPE)), strict=True))
    landed = dict(zip((1, 2, 0), zeros(dtype=np.uint8), strict=True))
    scales = [(2, np.float32(3)), 4, np.array([0.5])]
    receiver = rank(landed, element_type="float8_e4m3fn", scales=scales, convert=True)
    move(rank(source), receiver)
    for layer, scale in zip(landed, ([[[[2]]], [[[3]]]], 4, 0.5), strict=True):
        assert_same(landed[layer][:, 2].view(E4M3), converted(source[layer][:, 1], E4M3, 1, scale))


@pytest.mark.parametrize(
    ("sender", "receiver", "words"),
    [
        ({"element_type": "bfloat16", "convert": True}, {"element_type": "float16"}, "can ask to"),
        ({}, {"element_type": "float16", "convert": True}, "only float32, bfloat16"),
        (
            {"element_type": "float16", "scales": [1, 1, 2]},
            {"element_type": "float16", "scales": [1, 1, 3]},
            "a scale of layer 2 differs",
        ),
        (
            {"element_type": "float16"},
            {"element_type": "float16", "scales": [1, 1, 3], "convert": True},
            "only the receiver gives scales",
        ),
    ],
)
def test_what_is_not_asked_for_or_not_possible_is_refused(rank, sender, receiver, words):
    landed, sender = zeros(), rank(noise(), **sender)
    result = rank(landed, **receiver).receive("r", sender.address, [0], 1).wait()
    assert result.code == kvferry.Code.MISMATCH and words in result.message
    assert not np.any(landed)


def test_without_convert_a_side_with_no_scales_is_taken_to_have_the_others(rank):
    source, landed = noise(dtype=np.float16), zeros(dtype=np.float16)
    move(rank(source), rank(landed, scales=[2, 2, 2]))
    assert np.array_equal(landed[0][:, 2], source[0][:, 1])


@pytest.mark.parametrize(
    ("scales", "words"),
    [
        ([1, 1], "2 entries for 3 layers"),
        ({0: 1, 1: 1, 5: 1}, "is for layers"),
        ([1, 1, (1, 1, 1)], "layer 2 has 3 scales"),
        ([1, None, 1], "the scale of layer 1"),
        (2.0, "an entry for each layer"),
        (np.array(2.0), "an entry for each layer"),
        *(([1, wrong, 1], "layer 1 has the scale") for wrong in (0, -1, np.nan, np.inf, 1e60)),
    ],
)
def test_wrong_scales_are_named(rank, scales, words):
    with pytest.raises(kvferry.Error, match=words):
        rank(zeros(dtype=np.float16), scales=scales)


def test_scales_need_a_type_that_converts(rank):
    with pytest.raises(kvferry.Error, match="has scales, but its elements are 'int16'"):
        rank(zeros(), scales=[1, 1, 1])
