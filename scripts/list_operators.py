"""Rewrite the list in docs/operators.md from the registry of a built pliant.

Example: python scripts/list_operators.py build/bin/pliant
"""

import argparse
import json
import re
import subprocess
import sys
from itertools import groupby
from pathlib import Path

PAGE = Path(__file__).resolve().parents[1] / "docs" / "operators.md"
GENERATED = re.compile(r"(?<=<!-- begin generated -->\n).*(?=<!-- end generated -->)", re.DOTALL)


def heading(name: str) -> str:
    domain, _, operator = name.rpartition("::")
    return {"": operator[0], "*": "any domain"}.get(domain, domain)


def listing(program: Path) -> str:
    registry = json.loads(subprocess.run([program, "operators", "--json"], capture_output=True, check=True).stdout)
    names, (oldest, newest) = registry["operators"], registry["opsets"]
    own = sum("::" not in name for name in names)
    lines = [f"{own} of ONNX's operators, in opsets {oldest} to {newest}, and {len(names) - own} of other domains.", ""]
    lines += ["| Letter or domain | Operators |", "|---|---|"]
    for title, group in groupby(sorted(names, key=heading), heading):
        lines.append(f"| {title} | {', '.join(name.rpartition('::')[2] for name in group)} |")
    return "\n".join(lines) + "\n"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("program", type=Path)
    parser.add_argument("--check", action="store_true", help="write nothing, and exit 1 if the list is out of date")
    options = parser.parse_args()
    page = PAGE.read_text()
    current, found = GENERATED.subn(lambda _: listing(options.program), page)
    if found != 1:
        parser.error(f"{PAGE} has lost the comments that mark its list")
    if not options.check:
        PAGE.write_text(current)
    elif current != page:
        print(f"{PAGE} is out of date; run: python {sys.argv[0]} {options.program}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
