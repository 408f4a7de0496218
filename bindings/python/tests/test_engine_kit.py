"""What an engine's connector is built from: tickets, the session table and ports."""

import dataclasses
import json

import kvferry
import numpy as np
import pytest
from helpers import PATIENCE, noise, zeros
from kvferry import Code, SessionTable, Ticket

PROMPT = [5, 6, 7, 8, 9, 10]


def outcome(table):
    (done,) = table.poll(PATIENCE)
    assert not table.poll() and len(table) == 0
    return done.request, done.kind, done.result.code


def test_a_ticket_survives_json_even_where_numbers_become_floats():
    ticket = Ticket.issue(
        ["[::1]:7", "host:8"], PROMPT, first_tokens=[0, 4], incarnations=[2**64 - 1, 0]
    )
    fields = json.loads(json.dumps(dataclasses.asdict(ticket)), parse_int=float)
    assert list(fields) == ["id", "peers", "tokens", "first_tokens"], "as the first release takes"
    carried = Ticket.checked(**fields, incarnations=json.loads(json.dumps(ticket.incarnations)))
    assert carried.incarnations == ("f" * 16, "0" * 16)
    assert dataclasses.replace(carried, tokens=5).incarnations == carried.incarnations
    assert Ticket.checked(**fields) == ticket


def test_a_ticket_of_the_first_release_names_no_incarnation():
    ticket = Ticket.issue(["a:1"], PROMPT, incarnations=[7])
    assert Ticket.checked(ticket.id, ticket.peers, ticket.tokens, []).incarnations == ()


def test_a_ticket_finds_the_incarnations_of_the_open_ranks_of_this_process(prefill):
    ticket = Ticket.issue(["a:1", prefill.address], PROMPT)
    assert [int(life, 16) for life in ticket.incarnations] == [0, prefill.incarnation]
    prefill.close()
    assert Ticket.issue([prefill.address], PROMPT).incarnations == ()


def test_tickets_for_one_prompt_differ():
    assert Ticket.issue(["a:1"], PROMPT).id != Ticket.issue(["a:1"], PROMPT).id


def test_a_ticket_covers_only_prompts_that_begin_with_its_own():
    ticket = Ticket.issue(["a:1"], PROMPT, context="adapter")
    assert ticket.covers(PROMPT, context="adapter")
    assert ticket.covers([*PROMPT, 1], context="adapter")
    assert not ticket.covers(PROMPT)
    assert not ticket.covers(PROMPT[:-1], context="adapter")
    assert not ticket.covers([0, *PROMPT[1:]], context="adapter")
    assert not dataclasses.replace(ticket, tokens=3).covers(PROMPT, context="adapter")


@pytest.mark.parametrize(
    "change",
    [
        {"id": None},
        {"id": "req-17"},
        {"peers": "a:1"},
        {"peers": []},
        {"peers": ["a:1"] * 4097},
        {"peers": ["a:1\n"]},
        {"peers": [1]},
        {"tokens": -1},
        {"tokens": True},
        {"tokens": 1.5},
        {"tokens": float("inf")},
        {"first_tokens": 0},
        {"first_tokens": [7]},
        {"incarnations": "0" * 16},
        {"incarnations": [7]},
        {"incarnations": ["7"]},
        {"incarnations": ["0" * 16] * 2},
    ],
)
def test_a_malformed_ticket_is_refused(change):
    fields = dataclasses.asdict(Ticket.issue(["a:1"], PROMPT))
    with pytest.raises(kvferry.Error, match="a ticket's"):
        Ticket.checked(**fields | change)


@pytest.fixture
def ticket(prefill):
    return Ticket.issue([prefill.address], PROMPT)


def test_a_table_moves_a_cache_and_reports_each_side_once(rank):
    source, destination = noise(), zeros()
    prefill, decode = rank(source), rank(destination)
    ticket = Ticket.issue([prefill.address], PROMPT)
    sender, receiver = SessionTable(prefill), SessionTable(decode)
    sender.send("mine", ticket, [1, 2])
    receiver.receive(17, ticket, [4, 3])
    assert outcome(sender) == ("mine", "send", Code.OK)
    assert outcome(receiver) == (17, "receive", Code.OK)
    assert np.array_equal(destination[2][:, 4], source[2][:, 1])


def test_declining_frees_the_sender_and_moves_nothing(prefill, decode, ticket):
    sender, receiver = SessionTable(prefill), SessionTable(decode)
    sender.send("r", ticket, [1, 2])
    receiver.decline("r", ticket)
    assert outcome(sender) == ("r", "send", Code.OK)
    assert outcome(receiver) == ("r", "decline", Code.OK)
    assert prefill.stats().bytes_sent == 0


def test_a_refused_receive_is_an_outcome_and_frees_the_sender(prefill, decode, ticket):
    sender, receiver = SessionTable(prefill), SessionTable(decode)
    sender.send("r", ticket, [1, 2])
    receiver.receive("r", ticket, [1, 999])
    assert outcome(sender) == ("r", "send", Code.OK)
    finished = []
    while len(receiver):
        finished += receiver.poll(PATIENCE)
    assert [(done.kind, done.result.ok) for done in finished] == [
        ("receive", False),
        ("decline", True),
    ]


def test_a_refused_send_is_an_outcome_and_stops_the_receiver(prefill, decode, ticket):
    sender, receiver = SessionTable(prefill), SessionTable(decode)
    sender.send("r", ticket, [1, 999])
    receiver.receive("r", ticket, [1, 2])
    assert outcome(sender) == ("r", "send", Code.OUT_OF_RANGE)
    assert outcome(receiver) == ("r", "receive", Code.CANCELLED)


def test_a_cancelled_request_is_still_reported(prefill, ticket):
    table = SessionTable(prefill)
    table.send("r", ticket, [1, 2])
    table.cancel("unknown")
    assert not table.poll() and len(table) == 1
    table.cancel("r")
    assert outcome(table) == ("r", "send", Code.CANCELLED)


def test_work_that_never_started_is_reported_like_any_other(decode):
    table = SessionTable(decode)
    table.fail("r", "receive", "no ticket")
    assert outcome(table) == ("r", "receive", Code.INVALID_ARGUMENT)


@pytest.mark.parametrize(
    ("given", "wanted"),
    [("host:7000", "host:7003"), ("[::1]:7000", "[::1]:7003"), ("host:0",) * 2, ("::1",) * 2],
)
def test_each_rank_gets_a_port_of_its_own(given, wanted):
    names = ("listen", "advertise", "metrics_listen")
    options = kvferry.options_for_rank(dict.fromkeys(names, given) | {"timeout": 9}, 3)
    assert options == dict.fromkeys(names, wanted) | {"timeout": 9}


def test_a_port_from_the_environment_moves_too(monkeypatch):
    monkeypatch.setenv("KVFERRY_LISTEN", "host:7000")
    assert kvferry.options_for_rank({}, 2) == {"listen": "host:7002"}
