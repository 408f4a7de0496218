"""Prints each figure beside its target. Fails only if a figure cannot be taken."""

import argparse
import dataclasses
import json
import re
import sys
import time
from pathlib import Path

from .rows import line
from .runner import RunError, Runner
from .sections import SECTIONS


def preference(description: Path) -> int:
    return int(re.findall(r"^preference = (.*)", description.read_text(), re.MULTILINE)[0])


# In the order of backend=auto.
BACKENDS = [
    path.parent.name
    for path in sorted(Path("transfer/backends").glob("*/*.backend"), key=preference, reverse=True)
]


def parse_arguments() -> argparse.Namespace:
    listing = "".join(f"  {name:<10} {section.__doc__}\n" for name, section in SECTIONS.items())
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description=__doc__,
        epilog=f"sections:\n{listing}\n`./dev bench peers` compares with other libraries.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("sections", nargs="*", metavar="SECTION", help="default: all")
    parser.add_argument("--backend", action="append", choices=BACKENDS, help="default: all")
    parser.add_argument("--rounds", type=int, default=3, help="interleaved; default: 3")
    parser.add_argument("--json", action="store_true", help="print the table as JSON at the end")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    for name in arguments.sections:
        if name not in SECTIONS:
            parser.error(f"no section {name!r}; there are {', '.join(SECTIONS)}")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    runner = Runner(Path("bazel-bin"), arguments.backend or BACKENDS, arguments.rounds)
    table = sys.stderr if arguments.json else sys.stdout
    began = time.monotonic()
    rows = []
    errors = []
    print(line("", "figure", "target", "", "from"), file=table)
    for name in arguments.sections or SECTIONS:
        print(f"{name}: {SECTIONS[name].__doc__}", file=table, flush=True)
        try:
            for row in SECTIONS[name](runner):
                print(row, file=table, flush=True)
                rows.append({"section": name, **dataclasses.asdict(row), "met": row.met})
        except RunError as error:
            print(f"  FAILED: {error}", file=table, flush=True)
            errors.append(f"{name}: {error}")
    verdicts = [row["met"] for row in rows]
    print(
        f"{verdicts.count(True)} targets met, {verdicts.count(False)} missed, "
        f"{len(errors)} sections failed, in {time.monotonic() - began:.0f} s",
        file=table,
    )
    if arguments.json:
        print(json.dumps({"rows": rows, "errors": errors}))
    return 1 if errors else 0


if __name__ == "__main__":
    sys.exit(main())
