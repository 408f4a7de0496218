import subprocess
import sys
from pathlib import Path

import kvferry
import prefill
import pytest
import transformers
from decode import Decode
from model import DEFAULT_MODEL, encode, generate_alone, load

COUNT = 12


@pytest.fixture(scope="module")
def name():
    try:
        transformers.AutoConfig.from_pretrained(DEFAULT_MODEL)
    except OSError:
        return "distilbert/distilgpt2"
    return DEFAULT_MODEL


@pytest.fixture(scope="module")
def model(name):
    return load(name)


@pytest.fixture(scope="module")
def ranks(name):
    started = [prefill.PrefillProcess(name) for _ in range(2)]
    yield started
    for rank in started:
        rank.process.kill()


@pytest.fixture(scope="module")
def prompt(name):
    text = "My ferry is called the Blue Heron, and sails at nine. What is it called, and when?"
    return encode(transformers.AutoTokenizer.from_pretrained(name), text)


@pytest.fixture(scope="module")
def expected(model, prompt):
    tokens = generate_alone(model, prompt, COUNT)
    assert len(tokens) == COUNT
    return tokens


def split_generate(ranks, decode, backend, prompt):
    peers = prefill.listen(ranks, backend)
    for rank in ranks:
        rank.start("run", "request", prompt)
    tokens, result = decode.run("request", peers, len(prompt), COUNT)
    sent = [rank.answer() for rank in ranks]
    assert all(send.ok and send.bytes > 0 for send in sent)
    assert sum(send.bytes for send in sent) == result.bytes
    assert result.transport.startswith(backend)
    return tokens


@pytest.mark.parametrize("tp_size", [1, 2])
@pytest.mark.parametrize("backend", [backend.name for backend in kvferry.backends(load=False)])
def test_greedy_output_equals_a_single_processs(ranks, model, prompt, expected, backend, tp_size):
    assert split_generate(ranks[:tp_size], Decode(model, backend), backend, prompt) == expected


def test_without_the_transfer_the_output_differs(model, prompt, expected):
    decode = Decode(model, "shm")
    blocks = decode.pages.allocate(len(prompt))
    assert decode.generate(blocks, len(prompt), expected[0], COUNT) != expected


def test_a_killed_prefill_fails_its_request_and_no_other(ranks, model, prompt, expected):
    survivor, victim = ranks
    decode = Decode(model, "ucx")
    peers = prefill.listen([victim], "ucx")
    victim.start("run", "doomed", prompt, 3)
    session = decode.node.receive("doomed", peers, decode.pages.allocate(len(prompt)), len(prompt))
    assert session.wait_layer(2) and not session.done
    victim.process.kill()
    assert session.wait().code == kvferry.Code.PEER_LOST
    assert split_generate([survivor], decode, "ucx", prompt) == expected


def test_the_command_says_that_the_tokens_agree(name):
    command = [sys.executable, Path(__file__).with_name("main.py"), "--model", name, "--tokens=4"]
    assert "All 4 tokens equal" in subprocess.check_output(command, text=True)
