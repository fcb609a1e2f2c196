from pathlib import Path

import pytest

from qtts.errors import ModelError
from qtts.files.fields import Fields
from qtts.files.sniff import read_json


def fields(**values):
    return Fields(values, Path("config.json"))


GOOD = {"integer": 3, "number": 0.5, "flag": False, "text": "a", "integers": [1, 2], "texts": ["a"]}
BAD = {
    "integer": [0, 2**40, 1.0, True, "1"],
    "number": [-1, float("nan"), float("inf"), 10**400, True, "1"],
    "flag": [0, "true"],
    "text": [1, ["a"]],
    "integers": [1, [0], [True], [1.0]],
    "texts": ["a", [1]],
    "section": [[], "a"],
}


@pytest.mark.parametrize("kind, value", GOOD.items())
def test_a_value_or_its_default_is_returned(kind, value):
    assert getattr(fields(key=value), kind)("key") == value
    assert getattr(fields(key=None), kind)("key", value) == value
    with pytest.raises(ModelError, match=r"config\.json, key is missing"):
        getattr(fields(), kind)("key")


@pytest.mark.parametrize("kind", BAD)
def test_a_wrong_value_is_refused_even_with_a_default(kind):
    for value in BAD[kind]:
        with pytest.raises(ModelError, match=r"config\.json, key is .*, but must be"):
            getattr(fields(key=value), kind)("key", GOOD.get(kind, {}))


def test_errors_give_the_whole_name_and_the_choices():
    with pytest.raises(ModelError, match=r"a\.b\.mode is 'z', but must be one of x, y"):
        fields(a={"b": {"mode": "z"}}).section("a").section("b").text("mode", among=("x", "y"))
    with pytest.raises(ModelError, match=r"a\.b\.size is '9', but must be a whole number from 1 to 8"):
        fields(**{"a.b.size": 9}).under("a").under("b").integer("size", most=8)


def test_a_design_allows_its_own_values_and_no_others():
    design = {"act": "silu", "bias": False, "causal": True, "scale": None}
    for values in ({}, design, {"bias": None}):
        fields(**values).require(design)
    for key, value in [("act", "relu"), ("bias", True), ("causal", None), ("scale", 0), ("scale", False)]:
        with pytest.raises(ModelError, match=f"{key} is .*, but must be"):
            fields(**{key: value}).require(design)
    with pytest.raises(ModelError, match='act is missing, but must be "silu"'):
        fields().require(design, stated=True)


def test_a_section_overrides_its_defaults():
    section = fields(a={"x": 1}).section("a", {"x": 2, "y": 3})
    assert (section.integer("x"), section.integer("y"), "z" in section) == (1, 3, False)


@pytest.mark.parametrize(
    "content, message",
    [(b"", "empty"), (b"{", "not valid JSON"), (b"[]", "an object"), (b"\xff", "JSON"), (b"[" * 10**5, "JSON")],
    ids=["empty", "cut off", "list", "binary", "deep"],
)
def test_bad_json_is_our_error(tmp_path, content, message):
    (tmp_path / "config.json").write_bytes(content)
    with pytest.raises(ModelError, match=message):
        read_json(tmp_path / "config.json")
