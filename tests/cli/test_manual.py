"""The commands that the manual prints are ones that sedge takes."""

import re
import shlex
from pathlib import Path

import pytest

from sedge.cli._main import _make_parser

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_printed_commands_parse(page):
    text = page.read_text(encoding="utf-8").replace("\\\n", " ")
    for line in re.findall(r"^\$ sedge (\w[^|>\n]*)", text, re.MULTILINE):
        words = shlex.split(line, comments=True)
        if "--help" not in words:
            assert _make_parser(words).parse_args(words).command == words[0], line
