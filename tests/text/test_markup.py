import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import qtts
from qtts.text.clean.markup import Cleaner
from qtts.text.pieces import plan_text
from qtts.text.plan import Spoken, TextRules


def segments(pieces):
    return [item.text for item in plan_text(pieces, {}, TextRules(), None) if isinstance(item, Spoken)]


def said(text):
    whole = segments(text)
    assert segments(list(text)) == whole
    return " ".join(whole)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[Guard]: Who?\n[Thief]: ...only the baker, sir.", "Guard: Who? Thief: ...only the baker, sir."),
        ("Steps.\n\n[Tip]: ./setup has to finish.", "Steps. Tip: ./setup has to finish."),
        ("[Ann]: hi\n[Ann]: #winning", "Ann: hi Ann: #winning"),
        ("[Ann]: https://a.org/b is down", "Ann: a.org is down"),
        ('See [it][doc] or [Setup].\n\n[doc]: ./a.md "Title"\n[setup]: #setup\n[x]: <https://a.b>', "See it or Setup."),
        ("Call `f[i](x)` or pick b](y)", "Call f i(x) or pick b(y)"),
        ("Fact[^a].\n\n[^a]: The note.", "Fact. The note."),
    ],
)
def test_only_what_belongs_to_a_link_goes_with_it(text, expected):
    assert said(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<think>\nThey want the capital. Easy.\n</think>\nIt is Lisbon.", "It is Lisbon."),
        ("<thinking>Check the sensor.</thinking>The oven is off.", "The oven is off."),
        ('<Reasoning effort="low">[pause:9999] ```</REASONING># Yes', "Yes"),
        ("[THINK]Hm.[/THINK]Yes. ◁think▷Hm.◁/think▷No.", "Yes. No."),
        ("Sure<think>Hm.</think>thing, and <thought>hm</thought> more.", "Sure thing, and more."),
        ('Wait.\n<tool_call>{"name": "lamp"}</tool_call>\nDone.', "Wait. Done."),
        ("Yes.\n\n<think>Cut off in the mid", "Yes."),
        ("Models write a <think> tag first. Then they answer.", "Models write a <think> tag first. Then they answer."),
        ("Models write a\n<think> tag first.", "Models write a <think> tag first."),
        ("- <think> opens it\n- and more", "<think> opens it and more"),
        ("`<think>` opens it, and `</think>` ends it.", "think opens it, and think ends it."),
        ("Hm.</think>Yes.", "Hm. Yes."),
        ("<style>b{color:teal}</style>Welcome <script src='a.js'>go(1<2)</script>aboard.", "Welcome aboard."),
        ("<script> tags run code.", "<script> tags run code."),
    ],
)
def test_reasoning_styles_and_scripts_are_not_spoken(text, expected):
    assert said(text) == expected


@pytest.mark.parametrize("block", ["<think>{}</think>", "So.<think>{}</think>", "<style>{}</style>"])
def test_an_unspoken_block_may_be_long(block):
    assert said(f"{block.format('Let me see. ' * 400)} Yes.").removeprefix("So. ") == "Yes."


def test_a_flush_does_not_end_reasoning():
    assert segments(["<think>One.", qtts.FLUSH, "Two.</thi", qtts.FLUSH, "nk>Yes."]) == ["Yes."]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The herd grew to 40 [3] animals.", "The herd grew to 40 animals."),
        (
            "Bees can count[2][5]. They dance.[1] Wasps [4], [6] do not [7-9].",
            "Bees can count. They dance. Wasps do not.",
        ),
        ("It rose 5%[1, 2] in 2020[3](https://a.b) too [[4]](https://a.b).", "It rose 5% in 2020 too."),
        ("It is Lisbon【4†source】【4:0†a.pdf】, I think [citation needed].", "It is Lisbon, I think."),
        ("Yes \ue200cite\ue202turn0search1\ue201 and no [cite: 3, 4].", "Yes and no."),
        ("It costs 5 €[2] a day<sup>[3]</sup>.", "It costs 5 € a day."),
        ("Press [1] for x[2], `rows[3]` or my_list[4].", "Press 1 for x 2, rows 3 or my_list 4."),
        ("The result is [1, 2, 3], y = [5], sorted [3, 1].", "The result is 1, 2, 3, y = 5, sorted 3, 1."),
        ("[1] Smith won [2020] and paid [40](https://a.b) euros.", "1 Smith won 2020 and paid 40 euros."),
    ],
)
def test_citations_go_and_other_numbers_in_brackets_stay(text, expected):
    assert said(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Solve $3x = 12$ for $x$, the $n$th time.", "Solve 3x = 12 for x, the nth time."),
        ("So $5! = 120$ holds.", "So 5! = 120 holds."),
        ("The area is $r^2$ times $\\pi$.", "The area is r^2 times π."),
        (r"So \(5-3 \neq -2\) and \( a \leq b \).", "So 5 − 3 ≠ −2 and a ≤ b."),
        (
            "Then\n\\[\nx = \\frac{-b \\pm \\sqrt{b^2 - 4ac}}{2a}\n\\]\nholds.",
            "Then x = (−b ± √(b^2 − 4ac))/(2a) holds.",
        ),
        ("$$\n2\\frac{1}{2} \\times 10^{-3}\n$$", "2 1/2 × 10^−3"),
        (r"$\frac12 3$, $\frac{3}{4}^2$, $\sqrt[3]{8}$, $2^{n+1}$", "1/2 3, (3/4)^2, ∛8, 2^(n + 1)"),
        (r"$90^\circ$, $1{,}000\,\text{km}$, $5\%$, $\Delta x_1$", "90°, 1,000 km, 5%, Δ x 1"),
        (r"$\log_2 8$ and $\left(\alpha \cdot 2\right)$ and $ y = 2 $", "log 2 8 and (α × 2) and y = 2"),
        (r"It is \boxed{42}, or \frac{1}{3} of 6 \times 21.", "It is 42, or 1/3 of 6 × 21."),
        ("\\begin{align*}a &= 1 \\\\ b &= 2\\end{align*}", "a = 1; b = 2"),
        (r"$\begin{pmatrix}1 & 200\end{pmatrix}$ and $a \not= b$", "1, 200 and a ≠ b"),
        (r"\[not a formula\] costs \$5", "[not a formula] costs $5"),
    ],
)
def test_latex_becomes_plain_notation(text, expected):
    assert said(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "It was $5 and $10.",
        "From $5-$10, $3/$4, or US$5 to R$ 4.",
        "Pay 5$ or 6$, or 7 $ or 8 $ now.",
        "Pay $5 (in US$) or $ 4 and $ 6.",
        "Pay $5, R$ 4 or less.",
        "So $5 + $3 = $8.",
        "Prices in $ and not in C$ rose.",
        "Cafes are $$ and hotels $$$ here.",
        "Set $HOME/$USER and $PATH:$HOME.",
        r"Open C:\times\alpha now.",
        "So a < b > c, x<y and y>z.",
        "Use List<String>, Map<K, V>, Box<B> or vector<int> here.",
        "Press <Enter> and type <your name> or <title>.",
        "In Python, 2**5, x**2, 2**-1, (a+b)**2, 2 ** 5, 3*x and 2*(3+4) work.",
        "-5 °C is cold.",
        "> 5 is too many.",
        ">= 0.5 is fine.",
        "Play C♯ and B♭.",
    ],
)
def test_what_only_looks_like_markup_stays(text):
    assert said(text) == text


@pytest.mark.parametrize("formula", ["{" * 900, "^" * 900, "\\sqrt" * 300])
def test_a_formula_may_nest_without_end(formula):
    assert said(f"So \\({formula}x\\) holds.").endswith("holds.")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<figure><figcaption>A heron</figcaption></figure>", "A heron"),
        ("<header>Part Two</header><main>Morning came.</main>", "Part Two Morning came."),
        ("<answer>Yes</answer><note> and no </note>", "Yes and no"),
        ('Say <say-as interpret-as="x">this</say-as><amazon:breath/> now', "Say this now"),
        ('<!DOCTYPE html><details open><a title="a > b">One</a> <![CDATA[two]]>', "One two"),
        ("10<sup><i>8</i></sup> or 2<sup>*k*</sup>", "10^8 or 2^k"),
        ("Use the `<div>` tag.", "Use the div tag."),
        ("10<sup>8</sup>, 10<sup>-3</sup>, 2<sup>n+1</sup>, 5 m<sup>2</sup>", "10^8, 10^-3, 2^(n+1), 5 m²"),
        (
            "The 1<sup>st</sup> M<sup>me</sup> had 3<sup>1</sup>/<sub>2</sub> H<sub>2</sub>O",
            "The 1st Mme had 3 1/2 H2O",
        ),
        ('In 1871<sup><a href="#n">4</a></sup> it closed.<sup>5</sup> Then', "In 1871 it closed. Then"),
    ],
)
def test_tags(text, expected):
    assert said(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The room is 4 ✕ 6, or 4✖️6.", "The room is 4 × 6, or 4×6."),
        ("➖5 °C, 2 ➕ 2, 8 ➗ 4, 5 ➡️ 100", "−5 °C, 2 + 2, 8 ÷ 4, 5 → 100"),
        ("➖ Slow ❌ 3 faults", "Slow 3 faults"),
        ("Pick ❷ or 🔟", "Pick 2 or 10"),
        ("> Quoted\n> 5 times\n\n> 1. Item", "Quoted 5 times 1. Item"),
        ("It is **5**, Total**6** and 共**7**个, **2**x", "It is 5, Total6 and 共7个, 2x"),
        ("𝐁𝐢𝐠 𝘯𝘦𝘸𝘴 of 𝟐𝟎𝟐𝟒: 𝑡ℎ𝑒 Ｎｅｗ Part Ⅷ, donʼt", "Big news of 2024: the New Part VIII, don’t"),
        ("\ufee3\ufeae\ufea3\ufe92\ufe8e", "مرحبا"),
        ("नमस्ते🎉दोस्त", "नमस्ते दोस्त"),
        ("We had 40 [3] 500 and 7🎉250", "We had 40, 500 and 7, 250"),
        ("It is **21**.5, or 12<b>,</b>50", "It is 21.5, or 12,50"),
        ("It was 5.[3]7 more", "It was 5. 7 more"),
    ],
)
def test_signs_stay(text, expected):
    assert said(text) == expected


@pytest.mark.parametrize(
    "mark", ["<b>", "<sub>", "<!-- -->", "`", "~~", "***", "[^1]", "[3]", "]", "\x1b[0m", "\x07", "\ufe0f\u20e3", "👋"]
)
def test_no_removal_joins_two_numbers(mark):
    assert said(f"Take 1{mark}2 now") == "Take 1 2 now"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The committee post-\nponed it, POST- \r\n  PONED it.", "The committee postponed it, POSTPONED it."),
        ("A quiet neigh\xad\nbour’s ﬁne oﬃce ﬂoor.", "A quiet neighbour’s fine office floor."),
        ("A well-\nknown Anglo-\nSaxon e-\nmail, dit-\nil.", "A well-known Anglo-Saxon e-mail, dit-il."),
        ("Pages 5-\n10 of COVID-\n19, twenty-\nfive.", "Pages 5-10 of COVID-19, twenty-five."),
        ("Ein-\nund Ausgang, a dash -\nand more-\n\nnext", "Ein- und Ausgang, a dash - and more- next"),
    ],
)
def test_pasted_text(text, expected):
    assert said(text) == expected


@pytest.mark.parametrize(
    ("arrived", "first"),
    [
        ("It costs $5. ", "It costs $5."),
        ("It costs $5 or more! ", "It costs $5 or more!"),
        ("It is rated $$ here. ", "It is rated $$ here."),
        ("<think>Hm.</think>\n\nYes. ", "Yes."),
        ("<answer>Yes. ", "Yes."),
        ("Use List<String> here. ", "Use List<String> here."),
        ("So $x^2$ grows. ", "So x^2 grows."),
    ],
)
def test_the_first_sentence_does_not_wait(arrived, first):
    def pieces():
        yield from arrived
        pytest.fail("it asked for more text")

    assert next(plan_text(pieces(), {}, TextRules(), None)) == Spoken(first)


PARTS = [
    *"$$\\{}^_-*`<>[]()&:.,\n\n   \xad✕➖【】†",
    "1",
    "250",
    "x",
    "word",
    "$$",
    "\\(",
    "\\)",
    "\\[",
    "\\]",
    "\\frac",
]
PARTS += ["<think>", "</think>", "<style>", "</style>", "<sup>", "</sup>", "<x>", "</x>", "<a b=", "[3]", "[x]: /y"]
PARTS += ["<!--", "-->", "\\begin{a}", "\\end{a}", "\\sqrt", "\\text", "\\not", "2. "]


@settings(max_examples=200)
@given(st.lists(st.sampled_from(PARTS), max_size=30).map("".join), st.integers(1, 5))
def test_no_way_of_cutting_changes_the_clean_up(text, size):
    pieces = (text[at : at + size] for at in range(0, len(text), size))
    assert "".join(Cleaner().clean(pieces)) == "".join(Cleaner().clean(iter([text])))
