"""Our header and exports against the other commit's own, which no change here can update."""

import os
import re
import subprocess

import pytest
from releases import OUR_LIBRARY, OUR_TREE, THEIR_LIBRARY, THEIR_TREE

HEADER = "transfer/api/kvferry.h"


def without_comments(header):
    return re.sub(r"/\*.*?\*/", "", header, flags=re.S)


def structs(header):
    """Each struct's member declarations, by member name."""
    return {
        name: {re.search(r"(\w+)(\[\w+\])*$", line)[1]: line for line in body.split(";")[:-1]}
        for name, body in re.findall(r"typedef struct (\w+) \{(.*?)\}", header, re.S)
    }


def renamed(text):
    return re.sub(r"\b(kvf_|KVF_|KVFERRY_)", r"old_\1", text)


def header_breaks(old, new):
    """What the compiler says on holding header `new` to `old`. Empty if it only adds."""
    old, new = without_comments(old), without_comments(new)
    constants = re.findall(r"(KVF_\w+) =", old) + re.findall(r"#define (KVF_\w+) [(\d-]", old)
    facts = [f"(long long){name} == (long long)old_{name}" for name in constants]
    lines = [new, renamed(old)]

    # Using a name shows that it is still declared. C accepts a second declaration
    # only if its type is the same.
    for declaration, name in re.findall(r"^(KVF_API [^(]*?(\w+)\(.*?\);)", old, re.M | re.S):
        lines += [f"__typeof__({name})* has_{name};", declaration]
    for declaration in re.findall(r"^typedef [^{;]*;", old, re.M):
        name = re.search(r"\(\*(\w+)\)|(\w+);", declaration)
        lines += [f"{name[1] or name[2]}* has_{name[1] or name[2]};", declaration]

    new_structs = structs(new)
    for name, members in structs(old).items():
        # The old members again, but with the new header's types.
        lines.append(f"struct was_{name} {{{';'.join(members.values())};}};")
        for member in members:
            ours, was = f"(({name}*)0)->{member}", f"((struct was_{name}*)0)->{member}"
            facts += [
                f"offsetof({name}, {member}) == offsetof(old_{name}, {member})",
                f"sizeof({ours}) == sizeof(((old_{name}*)0)->{member})",
                f"__builtin_types_compatible_p(__typeof__({ours}), __typeof__({was}))",
            ]
        if next(iter(members)) != "size":
            facts.append(f"sizeof({name}) == sizeof(old_{name})")
        # An old program's padding may hold anything.
        for member in new_structs.get(name, {}).keys() - members.keys():
            facts.append(f"offsetof({name}, {member}) >= sizeof(old_{name})")

    lines += [f'_Static_assert({fact}, "{fact}");' for fact in facts]
    compiled = subprocess.run(
        [os.environ["CC"], "-std=c11", "-fsyntax-only", "-xc", "-"],
        input="\n".join(lines),
        text=True,
        capture_output=True,
    )
    return compiled.stderr if compiled.returncode != 0 else ""


def exports(library):
    """Pairs of a function and its version node."""
    listed = subprocess.check_output(["nm", "--dynamic", "--defined-only", library], text=True)
    return set(re.findall(r" T (\w+)@*(\S*)", listed))


def export_breaks(old, new):
    released_nodes = {node for _, node in old} | {""}
    return (old - new) | {(name, node) for name, node in new - old if node in released_nodes}


@pytest.fixture
def header():
    return (THEIR_TREE / HEADER).read_text()


def changed(header, before, after):
    assert before in header
    return header.replace(before, after)


def test_our_header_only_adds_to_theirs(header):
    breaks = header_breaks(header, (OUR_TREE / HEADER).read_text())
    assert not breaks, breaks


def test_our_library_only_adds_exports_and_in_new_nodes():
    assert not export_breaks(exports(THEIR_LIBRARY), exports(OUR_LIBRARY))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("} kvf_stats;", "uint64_t later; } kvf_stats;"),
        ("} kvf_stats;", "} kvf_stats;\nKVF_API int kvf_later(void);"),
        ("KVF_OK = 0,", "KVF_OK = 0, KVF_LATER = 99,"),
    ],
)
def test_an_addition_to_the_header_passes(header, before, after):
    assert not header_breaks(header, changed(header, before, after))


@pytest.mark.parametrize(
    ("before", "after", "blamed"),
    [
        ("uint32_t layer; ", "uint64_t layer; ", "layer"),
        ("uint32_t layer; ", "float layer; ", "layer"),
        ("uint32_t layer; ", "uint32_t level; ", "layer"),
        ("uint64_t bytes_sent;", "uint64_t later; uint64_t bytes_sent;", "bytes_sent"),
        ("} kvf_group;", "uint32_t in_padding; } kvf_group;", "in_padding"),
        ("} kvf_span;", "uint64_t later; } kvf_span;", "kvf_span"),
        ("KVF_PEER_LOST = 14", "KVF_PEER_LOST = 41", "KVF_PEER_LOST"),
        ("KVF_VOTE_PENDING (-1)", "KVF_VOTE_PENDING (-2)", "KVF_VOTE_PENDING"),
        ("typedef int32_t kvf_code", "typedef uint32_t kvf_code", "kvf_code"),
        ("kvf_op_release(kvf_op op", "kvf_op_release(kvf_op op, int later", "kvf_op_release"),
        ("kvf_op_release(", "kvf_op_free(", "kvf_op_release"),
    ],
)
def test_any_other_change_to_the_header_fails(header, before, after, blamed):
    assert blamed in header_breaks(header, changed(header, before, after))


def test_only_an_export_in_a_new_node_passes():
    old = exports(THEIR_LIBRARY)
    name, node = min(old)
    assert not export_breaks(old, old | {("kvf_later", "KVFERRY_99.0")})
    assert export_breaks(old, old | {("kvf_later", node)})
    assert export_breaks(old, old | {("kvf_later", "")})
    assert export_breaks(old, old - {(name, node)})
    assert export_breaks(old, old - {(name, node)} | {(name, "KVFERRY_99.0")})
