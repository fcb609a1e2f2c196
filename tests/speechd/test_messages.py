"""Reading what speech-dispatcher sends."""

import pytest

from qtts.speechd.messages import Style, read_message
from qtts.text.pieces import Verbatim, plan_text
from qtts.text.plan import Spoken, TextRules


def said(text, command="SPEAK", **settings):
    """What a model is given."""
    pieces = [Verbatim(passage.text) for passage in read_message(command, text, settings)]
    items = (item for piece in pieces for item in plan_text([piece], {}, TextRules(), "english"))
    return "|".join(item.text for item in items if isinstance(item, Spoken))


@pytest.mark.parametrize(
    ("ssml", "expected"),
    [
        ('<?xml version="1.0"?><speak>un<emphasis>tie</emphasis>d<!-- no --></speak>', "untied"),
        ("<speak>&lt;think&gt;a &amp;amp; b&lt;/think&gt;</speak>", "<think>a &amp; b</think>"),
        ('<speak>&lt;break time="9s"/&gt; [voice:x] [pause:9]</speak>', '<break time="9s"/> voice:x pause:9'),
        ("<speak>a\x039\x03b \x04x\x04</speak>", "a 9 b x"),
        ("<speak>R&D is < 5 <![CDATA[a <b> c]]></speak>", "R&D is < 5 a <b> c"),
        ("<speak><p>One</p><p><s>Two</s><s>Three</s></p>Four\n\nFive</speak>", "One|Two|Three|Four|Five"),
        ('<speak>the <sub alias="web">WWW</sub> <audio src="a">ding<desc>bell</desc></audio></speak>', "the web ding"),
        ('<speak>Dial <say-as interpret-as="characters">a1#</say-as></speak>', "Dial A, 1, number sign,"),
        ('<speak><say-as interpret-as="tts:key">shift_tab</say-as></speak>', "shift tab"),
        ("<speak>the rest</prosody> of it</voice></speak>", "the rest of it"),
        ("<speak>&lt;speak&gt;Quoted&lt;/speak&gt;</speak>", "<speak>Quoted</speak>"),
        ('<speak><mark name="0:1"/>?</speak>', "question mark"),
        ("<speak>&gt;&gt;</speak>", "greater-than sign greater-than sign"),
    ],
)
def test_ssml_is_understood_and_its_text_stays_text(ssml, expected):
    assert said(ssml) == expected


@pytest.mark.parametrize(
    ("command", "text", "settings", "expected"),
    [
        ("CHAR", "a", {}, "A"),
        ("CHAR", "<", {}, "less-than sign"),
        ("CHAR", " ", {}, "space"),
        ("CHAR", "space", {}, "space"),
        ("CHAR", "É", {"cap_let_recogn": "spell"}, "capital É"),
        ("CHAR", "é", {"cap_let_recogn": "spell"}, "É"),
        ("CHAR", "E\u0301", {"cap_let_recogn": "spell"}, "capital É"),
        ("CHAR", "\u200b", {}, "zero width space"),
        ("CHAR", "❤\ufe0f", {}, "heavy black heart"),
        ("SPEAK", "<speak>👍🏽</speak>", {}, "thumbs up sign"),
        ("SPEAK", "<speak>👩\u200d💻</speak>", {}, "woman personal computer"),
        ("SPEAK", "<speak>ne\u0301</speak>", {"spelling_mode": "on"}, "N, É,"),
        ("KEY", "control_alt_prior", {}, "control alt page up"),
        ("KEY", "shift_kp--", {}, "shift keypad dash"),
        ("KEY", "control_-", {}, "control dash"),
        ("SOUND_ICON", "new_mail", {}, "new mail"),
        ("SPEAK", "<speak>No 1</speak>", {"spelling_mode": "on"}, "N, O, space, 1,"),
        ("SPEAK", "<speak>a/b; c, d</speak>", {"punctuation_mode": "some"}, "a slash b; c, d"),
        ("SPEAK", "<speak>a/b; c, d</speak>", {"punctuation_mode": "all"}, "a slash b semicolon c comma, d"),
    ],
)
def test_characters_keys_and_punctuation_are_named(command, text, settings, expected):
    assert said(text, command, **settings) == expected


def test_a_mark_is_placed_by_the_letters_as_they_are_spoken():
    (passage,) = read_message("SPEAK", '<speak>Ⅷ 𝐛old <mark name="here"/>text</speak>', {})
    assert passage.marks == [(len("VIIIbold"), "here")]


def test_an_empty_line_has_no_name():
    assert read_message("SPEAK", "<speak>\r\n</speak>", {})[0].text.isspace()


@pytest.mark.parametrize(
    ("opening", "style"),
    [
        ('<prosody rate="fast"><prosody rate="50%" pitch="+12st" volume="-6dB">', Style("", "", 0.7, 2, 0.5)),
        ('<prosody rate="+50%" pitch="200Hz" volume="silent">', Style("", "", 1.5, 1, 0)),
        ('<prosody rate="nan" pitch volume="50">', Style(volume=0.5)),
        ('<voice name="anna" xml:lang="de-AT">', Style("anna", "german")),
    ],
)
def test_a_style_lasts_as_long_as_its_element(opening, style):
    passages = read_message("SPEAK", f"<speak>one <s>{opening}two</s> three</speak>", {})
    assert [passage.style for passage in passages] == [Style(), style, Style()]
