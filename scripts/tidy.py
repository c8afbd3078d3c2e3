"""Run clang-tidy on a build's source files, except those that have passed just as they are now.

A file is known by its preprocessed text, its flags, clang-tidy's version and the configuration. The record of those
that passed is in the user's cache folder, so every clone shares it.
"""

import argparse
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CLANG_TIDY = "clang-tidy-22"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pliant" / "clang-tidy"


def compiler_and_flags(entry: dict[str, str]) -> list[str]:
    """The entry's command without its files, and without the precompiled header, which only GCC can read."""
    words = []
    rest = iter(shlex.split(entry["command"]))
    for word in rest:
        if word in ("-o", "-c", "-include"):
            next(rest)
        elif word not in ("-Winvalid-pch", "-fpch-preprocess"):
            words.append(word)
    return words


def fingerprint(entry: dict[str, str], version: bytes) -> str | None:
    """None if the file cannot be preprocessed; clang-tidy then says why."""
    words = [*compiler_and_flags(entry), entry["file"]]
    # Comments and macro definitions are kept, because checks read them.
    done = subprocess.run([*words, "-E", "-C", "-dD"], cwd=entry["directory"], capture_output=True)
    if done.returncode != 0:
        return None
    configurations = [folder / ".clang-tidy" for folder in Path(entry["file"]).parents if folder.is_relative_to(ROOT)]
    parts = [version, shlex.join(words).encode(), done.stdout, *(c.read_bytes() for c in configurations if c.exists())]
    return hashlib.sha256(b"\0".join(parts).replace(os.fsencode(ROOT), b"")).hexdigest()


def openmp_options(entry: dict[str, str]) -> list[str]:
    """Lets clang read the compiler's own omp.h. Debian can hold LLVM's for only one release at a time."""
    words = compiler_and_flags(entry)
    if "-fopenmp" not in words:
        return []
    folder = subprocess.run([words[0], "-print-file-name=include"], capture_output=True, text=True).stdout.strip()
    return [f"-idirafter{folder}", "-D__malloc__(deallocator)="]


def check(entry: dict[str, str], version: bytes) -> str:
    key = fingerprint(entry, version)
    if key and (CACHE / key).exists():
        return "unchanged"
    # GCC 12's own std::stable_sort calls a deprecated function. The compiler reports such calls in our code.
    flags = [*compiler_and_flags(entry)[1:], "-Wno-deprecated-declarations", *openmp_options(entry)]
    command = [CLANG_TIDY, "--quiet", entry["file"], "--", *flags]
    done = subprocess.run(command, cwd=entry["directory"], capture_output=True, text=True)
    if done.returncode != 0:
        print(done.stdout or f"{entry['file']}: {done.stderr}", flush=True)
        return "faulty"
    if key:
        (CACHE / key).touch()
    return "clean"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, default=[ROOT], help="files or folders (default: all)")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    build = options.build.resolve()

    def is_wanted(file: Path) -> bool:
        return not file.is_relative_to(build) and any(file.is_relative_to(path.resolve()) for path in options.paths)

    database = json.loads((build / "compile_commands.json").read_text())
    entries = {entry["file"]: entry for entry in database if is_wanted(Path(entry["file"]).resolve())}
    if not entries:
        parser.error(f"{build} compiles none of these files")
    # The rest of the version text names the host's processor.
    version = subprocess.run([CLANG_TIDY, "--version"], capture_output=True, check=True).stdout.splitlines()[0]
    CACHE.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(options.jobs) as pool:
        outcomes = list(pool.map(lambda entry: check(entry, version), entries.values()))
    print("clang-tidy:", ", ".join(f"{outcomes.count(kind)} {kind}" for kind in ("unchanged", "clean", "faulty")))
    return 1 if "faulty" in outcomes else 0


if __name__ == "__main__":
    sys.exit(main())
