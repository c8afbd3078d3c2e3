"""The pages lead where they say, and every page and example can be reached."""

import re

import pytest

from harness import ROOT
from manual import PAGES, anchors, links, prose


def local_links(page):
    """Each one's file and anchor. Other sites are never asked."""
    parts = [link.partition("#") for link in links(page) if not link.startswith("https://")]
    return [(((ROOT / page).parent / path).resolve() if path else ROOT / page, anchor) for path, _, anchor in parts]


def test_links_lead_to_a_file_and_a_heading():
    found = [(page, *link) for page in PAGES for link in local_links(page)]
    assert len(found) > len(PAGES)
    assert [(page, file) for page, file, _ in found if not file.exists()] == []
    assert [(page, file, anchor) for page, file, anchor in found if anchor and anchor not in anchors(file)] == []


def test_paths_in_the_text_exist():
    in_the_tree = re.compile(r"`((?:bench|cmake|docs|examples|include|scripts|src|tests|web)/[^` :]*)[` :]")
    named = [(page, path) for page in PAGES for path in in_the_tree.findall(prose(page))]
    assert named
    assert [(page, path) for page, path in named if not any(ROOT.glob(path))] == []


@pytest.mark.parametrize(("index", "pattern"), [("README.md", "docs/*.md"), ("examples/README.md", "examples/*.*")])
def test_the_index_leaves_nothing_out(index, pattern):
    assert set(ROOT.glob(pattern)) - {file for file, _ in local_links(index)} - {ROOT / index} == set()
