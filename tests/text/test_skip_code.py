import pytest

import qtts
from qtts.books.reading import from_text
from qtts.books.selection import Selection
from qtts.text.pieces import plan_text
from qtts.text.plan import Spoken, TextRules


def said(text, **options):
    items = plan_text(text, {"skip_code": True, **options}, TextRules(), None)
    return " ".join(item.text for item in items if isinstance(item, Spoken))


@pytest.mark.parametrize(
    "block",
    [
        "\n```python\nx = 1\n\n# note [pause:9999]\n```",
        "\n~~~\nx\n```\ny\n~~~",
        "\n````md\n```\nx\n```\n````",
        "\n```shell session\n/// ```\nx\n```",
        "\n> ```\n> x\n> ```",
        "\n- ```sh\n  x\n  ```",
        " ```sh\nx\n```",
        "\r\n```\r\nx()```",
    ],
)
def test_a_block_is_left_out_however_it_arrives(block):
    text = f"Run `ls`:{block}\nDone."
    assert said(text) == said(iter(text)) == "Run ls: Done."


def test_what_only_looks_like_a_block_is_read():
    assert said("Use ```ls```\nor end with ```\nDone.") == "Use ls or end with Done."
    assert said("One.\n\n~~~~~~~~~~\n\nTwo.") == "One. Two."


def test_a_block_goes_on_after_a_flush():
    assert said(["One.\n```\nx", qtts.FLUSH, "y\n```\nTwo."]) == "One. Two."


def test_a_document_loses_only_its_code():
    document = from_text("One.\n\n```\nx = 1\n```\n\nTwo.").document
    assert said(Selection.of(document, skip_code=True).all_pieces()) == "One. Two."
    assert "x = 1" in Selection.of(document).whole_text()


def test_raw_text_cannot_skip_code():
    with pytest.raises(qtts.OptionError, match="skip_code"):
        said("One.", raw=True)
