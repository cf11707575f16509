"""Run the benchmarks again, and put their tables into docs/benchmarks.md.

    python benchmarks/regenerate.py TABLES SCORER [--only WORD] [--set NAME=PATH]...

Each table there lies between `<!-- run: PROGRAM ARGUMENTS -->` and `<!-- end -->`. Those that
name a peer's $VARIABLE are left as they are, unless `--set` gives it. All of it takes hours.
"""

import argparse
import re
import shlex
import subprocess
import sys
from pathlib import Path
from string import Template

FOLDER = Path(__file__).parent
PAGE = FOLDER.parent / "docs" / "benchmarks.md"
TABLE = re.compile(r"<!-- run: (.*?) -->\n(.*?)<!-- end -->", re.DOTALL)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("tables")
    parser.add_argument("scorer")
    parser.add_argument("--only", default="", help="just the commands that contain this")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=PATH")
    arguments = parser.parse_args()
    paths = {"TABLES": arguments.tables, "SCORER": arguments.scorer}
    paths |= dict(pair.split("=", 1) for pair in arguments.set)

    failures = []
    for command, _ in TABLE.findall(PAGE.read_text()):
        if arguments.only not in command:
            continue
        if absent := set(Template(command).get_identifiers()) - paths.keys():
            print(f"Skipped, for want of {', '.join(sorted(absent))}: {command}", file=sys.stderr)
            continue
        print(command, file=sys.stderr)
        program, *words = (Template(word).substitute(paths) for word in shlex.split(command))
        try:
            printed = subprocess.check_output([sys.executable, FOLDER / program, *words], text=True)
        except subprocess.CalledProcessError:  # the hours still to come need not be lost
            failures.append(command)
            continue
        # Read again, so that edits made during a long run are kept.
        page = PAGE.read_text()
        old = next(found for found in TABLE.finditer(page) if found[1] == command)
        PAGE.write_text(f"{page[: old.start(2)]}\n{printed.strip()}\n\n{page[old.end(2) :]}")
    if failures:
        sys.exit("\n".join(["These failed, and their tables are as they were:", *failures]))


if __name__ == "__main__":
    main()
