"""An include points only to its own layer or to an earlier one."""

import re

from harness import ROOT

LAYERS = [
    "pliant",
    "base",
    "shape",
    "graph",
    "plan",
    "ops",
    "contract",
    "passes",
    "runtime",
    "stages",
    "backends",
    "formats",
    "models",
    "api",
    "tasks",
    "interop",
    "serve",
    "cli",
]


def own_includes():
    """Each (includer, included) pair, as path parts under include/ or src/."""
    for top in (ROOT / "include", ROOT / "src"):
        for path in sorted([*top.rglob("*.h"), *top.rglob("*.cpp")]):
            for included in re.findall(r'^\s*#\s*include\s+"(.+?)"', path.read_text(), re.MULTILINE):
                parts = tuple(included.split("/"))
                if parts[0] in [*LAYERS, ".."]:
                    yield path.relative_to(top).parts, parts


def described(pairs):
    return [f"{'/'.join(includer)} includes {'/'.join(included)}" for includer, included in pairs]


def test_every_folder_is_a_layer():
    folders = {path.name for top in ("include", "src") for path in (ROOT / top).iterdir()}
    assert folders <= set(LAYERS)


def test_includes_point_to_earlier_layers():
    pairs = list(own_includes())
    assert len(pairs) > 100
    assert not described((a, b) for a, b in pairs if b[0] == ".." or LAYERS.index(b[0]) > LAYERS.index(a[0]))


def test_a_back_end_is_included_by_itself_alone():
    """The CPU and CUDA back ends are modules that may be absent."""
    optional = [("backends", "cpu"), ("backends", "cuda")]
    assert not described((a, b) for a, b in own_includes() if b[:2] in optional and a[:2] != b[:2])
