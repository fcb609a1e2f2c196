"""Texts of the kinds that speech tools are known to misread, through the command. The readings are model-labelled."""

import json
from pathlib import Path

import pytest

from qtts.cli import main
from support.epub import epub

CASES = json.loads(Path(__file__).with_name("readings.json").read_bytes())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["kind"])
def test_a_text_is_read_as_a_person_would(case, tmp_path, capsys):
    path = tmp_path / "text"
    path.write_bytes(epub(case["xhtml"]) if "xhtml" in case else case["text"].encode())
    assert main(["speak", "--dry-run", "-m", case["model"], "-f", str(path), *case.get("flags", [])]) == 0
    assert capsys.readouterr().out.splitlines() == case["segments"]
