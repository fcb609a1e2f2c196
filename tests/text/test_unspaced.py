import pytest

from qtts.text.pieces import plan_text
from qtts.text.plan import Spoken, TextRules


@pytest.mark.parametrize(
    ("text", "replace", "said"),
    [
        ("コーヒー\nを飲む。", {}, "コーヒーを飲む。"),
        ("ฉันรักแมวมาก", {"แมว": "หมา"}, "ฉันรักหมามาก"),
        ("ຂ້ອຍຮັກແມວຫຼາຍ", {"ແມວ": "ໝາ"}, "ຂ້ອຍຮັກໝາຫຼາຍ"),
    ],
)
def test_words_need_and_get_no_spaces(text, replace, said):
    assert list(plan_text(text, {"replace": replace}, TextRules(), None)) == [Spoken(said)]
