import ast
import graphlib
from pathlib import Path

import kvferry
import pytest
from helpers import run_script


def import_order(sources):
    """Raises CycleError on a circle, even one through an import inside a function."""
    graph = {module: set() for module in sources}
    for module, source in sources.items():
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.ImportFrom) and node.level > 0:
                graph[module] |= {node.module} if node.module else {it.name for it in node.names}
    return list(graphlib.TopologicalSorter(graph).static_order())


def test_the_package_has_no_import_circle():
    sources = {file.stem: file.read_text() for file in Path(kvferry.__file__).parent.glob("*.py")}
    order = import_order(sources)
    assert order.index("_asyncio") < order.index("_op") < order.index("_queue")

    sources["_asyncio"] += "def later():\n    from . import _queue\n"
    with pytest.raises(graphlib.CycleError):
        import_order(sources)


def test_importing_the_package_leaves_asyncio_for_later():
    assert run_script("import sys, kvferry; print('asyncio' in sys.modules)") == "False\n"
