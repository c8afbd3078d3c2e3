"""Copy a repaired wheel, adding the copyright notices of the Debian packages whose libraries it carries."""

import argparse
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path


def debian_packages(library: str) -> set[str]:
    """auditwheel puts a hash in the name of each library that it copies."""
    original = re.sub(r"-[0-9a-f]{8}(?=\.)", "", library, count=1)
    pattern = f"*/{sysconfig.get_config_var('MULTIARCH')}/{original}"
    done = subprocess.run(["dpkg-query", "--search", pattern], capture_output=True, text=True)
    return {line.split(":")[0] for line in done.stdout.splitlines() if not line.startswith("diversion")}


def add_notices(unpacked: Path) -> None:
    if shutil.which("dpkg-query") is None:
        print("warning: this is not Debian, so add the notices of the libraries in pliant.libs", file=sys.stderr)
        return
    for library in [*unpacked.glob("pliant.libs/*"), *unpacked.glob("pliant/lib/pliant/libgomp*")]:
        notices = [Path("/usr/share/doc", package, "copyright") for package in debian_packages(library.name)]
        notices = [notice for notice in notices if notice.exists()]
        if not notices:
            print(f"warning: no copyright notice was found for {library.name}", file=sys.stderr)
        for notice in notices:
            folder = unpacked / "pliant" / "share" / "doc" / notice.parent.name
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copy(notice, folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    tool = [sys.executable, "-m", "wheel"]
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run([*tool, "unpack", "--dest", scratch, options.wheel], check=True, stdout=subprocess.DEVNULL)
        [unpacked] = Path(scratch).iterdir()
        add_notices(unpacked)
        subprocess.run([*tool, "pack", "--dest-dir", scratch, unpacked], check=True, stdout=subprocess.DEVNULL)
        [packed] = Path(scratch).glob("*.whl")
        print(shutil.copy(packed, options.folder))


if __name__ == "__main__":
    main()
