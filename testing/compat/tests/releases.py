"""The two trees that ./dev test compat compares, and the variables that select each."""

import os
from pathlib import Path

OUR_TREE = Path(__file__).parents[3]
THEIR_TREE = Path(os.environ["KVF_OTHER_TREE"])
OUR_LIBRARY = Path(os.environ["KVFERRY_LIBRARY"])
THEIR_LIBRARY = THEIR_TREE / "lib/libkvferry.so"


def using(package_tree, library):
    package = package_tree / "bindings/python"
    return os.environ | {"PYTHONPATH": str(package), "KVFERRY_LIBRARY": str(library)}


OURS = using(OUR_TREE, OUR_LIBRARY)
THEIRS = using(THEIR_TREE, THEIR_LIBRARY)
# Their package also stands for any program that was built against their header.
THEIR_PACKAGE_ON_OUR_LIBRARY = using(THEIR_TREE, OUR_LIBRARY)
