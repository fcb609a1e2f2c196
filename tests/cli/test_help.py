import re
import shlex

import pytest

from qtts.cli import _parser


@pytest.fixture
def help_of(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("PYTHON_COLORS", "0")

    def page(*words):
        with pytest.raises(SystemExit, match="0"):
            _parser().parse_args([*words, "--help"])
        return capsys.readouterr().out

    return page


@pytest.mark.parametrize("words", [[], ["speak"]])
def test_help_leads_with_examples_that_parse(words, help_of):
    examples = re.findall(r"^  qtts .*", help_of(*words).partition("\noptions:")[0], re.M)
    assert len(examples) >= 4 and examples[0].startswith('  qtts speak "')
    for example in examples:
        assert len(example) <= 80
        arguments = shlex.split(example, comments=True)[1:]
        if arguments[-1] == "--help":
            assert "examples:" in help_of(*arguments[:-1])
        else:
            assert callable(_parser().parse_args(arguments).run)


def test_the_few_flags_that_matter_come_first(help_of):
    first_group = help_of("speak").partition("\noptions:\n")[2].partition("\n\n")[0]
    flags = re.findall(r"^  (-[\w-]+)", first_group, re.M)
    assert flags == ["-h", "-f", "-o", "-m", "--voice", "--language", "--speed", "--no-settings"]
