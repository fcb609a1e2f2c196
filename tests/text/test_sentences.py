import pytest

from qtts.languages import language_name
from qtts.text.clean.markup import Cleaner
from qtts.text.split.sentences import split_sentences


def sentences(text, language="en", *, eager=False):
    def split(pieces):
        found = split_sentences(Cleaner().clean(iter(pieces)), 300, language_name(language), eager=eager)
        return [each.text for each in found if each.text]

    assert split([text]) == split(text)
    return split([text])


@pytest.mark.parametrize(
    ("language", "sentence"),
    [
        ("en", "Lower the boat and rig it—Mr. Brown, come forward (Dr. Lee too)."),
        ("en", "She was the daughter of James Green, Esq. of North Park, in Kent."),
        ("en", '"The ferry has already left the pier." said the old porter.'),
        ("en", "Bins go out on Fri. Dec. 25 at 5 p.m. on the dot, as in Jan. 2020 at 6 a.m. Monday."),
        ("en", "Lee et al. found (see Fig. 2, pp. 4-5.) that Roe v. Wade cost approx. $5 in the mfg. plant."),
        ("en", "Oh! how kind of Acme Inc. CEO J. De Vries, Ph.D. Candidate."),
        ("en", "So 5! = 120, and n! grows fast."),
        ("en", "Steps: 1. Mix it 2. Bake it 3. Eat it."),
        ("en", "Wir kommen am 3. Oktober, z. B. mit 2 Mio. Euro."),
        ("de", "Bring Obst mit, z. B. Birnen, d. h. Die Guten, u. a. Äpfel bzw. Nüsse."),
        ("de", "Vom 3. bis 5. Mai, am 24.12. und am 3./4. Juni feiern wir den 100. Geburtstag."),
        ("de", "Es kostet ca. 2,5 Mio. Euro inkl. MwSt. und dauert 30 Min. lang, max. 2 Std. Fahrt."),
        ("de", "Heinrich VIII. war am Mo. 3. Okt. 1540 n. Chr. in der Hauptstr. 7, Nr. 5, vor dem II. Weltkrieg."),
        ("fr", "M. Roux et Mme. Petit, c.-à-d. les voisins, viennent le lun. 3 janv. 2030, p. ex. av. Foch."),
        ("fr", "En 52 av. J.-C. la ville comptait env. 300 hab. selon l'art. 5."),
        ("fr", "— Viens ici ! dit-elle."),
        ("es", "Trabaja en los EE. UU. como piloto con Ud. y la Sra. Gil, p. ej. en la Avda. Sol, núm. 4."),
        ("es", "—¿Vienes el 1.º de mayo a las 5 p. m. o no? —preguntó."),
        ("it", "Il sig. Neri e la dott.ssa Riva dell'avv. Bo citano l'art. 3, pag. 4, ecc. ecc. della S.p.A. romana."),
        ("pt", "O Sr. Lima e a Dra. Reis moram na Av. Brasil, n.º 5, desde 3 de fev. de 2020, séc. XXI."),
        ("ru", "Наша мастерская находится по адресу: г. Тверь, пер. Садовый, см. Приложение."),
        ("nl", "Dhr. Smit en mevr. Bos komen o.a. op ma. 3 mrt. 2030, bijv. met ir. Kok, zie blz. 4."),
    ],
)
def test_no_false_end(language, sentence):
    assert sentences(f"{sentence} Anna.", language) == [sentence, "Anna."]


def test_a_currency_sign_at_the_very_end_stays_with_its_sum():
    assert sentences("Es kostet 5 Mio. €", "de") == ["Es kostet 5 Mio. €"]


@pytest.mark.parametrize(
    ("language", "first", "second"),
    [
        ("en", "It is 20 °C.", "Open a window."),
        ("en", "It took 30 ms.", "Nobody saw."),
        ("en", "Bring pens, etc.", "Paper is here."),
        ("en", "I am 25.", "Bob is older."),
        ("en", "It is John's.", "Mary has none."),
        ("en", "We sat in the sun.", "Birds sang."),
        ("en", "Solve for x.", "Divide by two."),
        ("en", "It was Henry VIII.", "Anne knew."),
        ("en", "She moved to the U.K.", "Why not?"),
        ("en", '"It left."', "Tom sighed."),
        ("en", "it works.", "try it."),
        ("de", "Es dauert 30 Min.", "Danach essen wir."),
        ("de", "Es ist 14:30.", "Anna kommt."),
        ("de", "Es war 1990.", "Anna kam."),
        ("de", "Das ist so.", "Anna kommt."),
        ("fr", "« Il pleut. »", "Anne sort."),
        ("es", "Vive en EE. UU.", "Ella no."),
        ("it", "Ne ho 3.", "Anna no."),
        ("pt", "Fomos ao mar.", "Ana ficou."),
        ("ru", "Это было в 1990 г.", "Анна знала."),
        ("nl", "Dat is zo.", "Anna komt."),
    ],
)
def test_a_true_end(language, first, second):
    assert sentences(f"{first} {second}", language) == [first, second]


def test_a_spaced_ellipsis_is_one_mark():
    assert sentences("It was . . . odd, and . . . I left . . . . Tom stayed.") == [
        "It was... odd, and... I left....",
        "Tom stayed.",
    ]


def test_a_wrapped_ordinal_starts_no_list():
    assert sentences("Wir kommen am\n3. Mai an.", "de") == ["Wir kommen am 3. Mai an."]
    assert sentences("Steps\n1. Mix\n2. Bake") == ["Steps", "1. Mix", "2. Bake"]


def test_the_first_clause_does_not_end_inside_a_date():
    start = "word " * 16 + "on Friday, May 3, 2030,"
    assert sentences(f"{start} we leave for good.", eager=True) == [start, "we leave for good."]


@pytest.mark.parametrize("end", ["he said.", 'Mr. Lee said."', "in 4.5 days", "or not?"])
def test_the_first_clause_leaves_no_stray_end(end):
    text = "word " * 16 + f"so far, {end}"
    assert sentences(text, eager=True) == [text]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "老船工问道：“你从哪里来？\n”那少年答道：“山那边。”",
            ["老船工问道：“你从哪里来？”", "那少年答道：“山那边。”"],
        ),
        ("他说：“你好。请坐。”“谢谢。”", ["他说：“你好。", "请坐。”", "“谢谢。”"]),
        ("「雨だ。『帰ろう。』」彼は笑った。", ["「雨だ。", "『帰ろう。』」", "彼は笑った。"]),
    ],
)
def test_a_closing_quote_stays_with_its_sentence(text, expected):
    assert sentences(text, "zh") == expected
