"""Each kind of span, and what only looks like one. The expected readings are model-labelled."""

import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from qtts.text.spelling import CONTEXT_WORDS, may_continue, readings, spell_numbers
from qtts.text.spelling.language import LANGUAGES, language_for
from qtts.text.spelling.units import units_for

READINGS = {
    "english": """
        1,000,000 and 10 000 and 12,34,567 = one million and ten thousand and one million two hundred thirty-four \
thousand five hundred sixty-seven
        0.5, .25 and 007 = zero point five, point two five and zero zero seven
        20 1 or 20-1 = twenty, one or twenty, one
        in 31:45 or 40:05, Psalm 119:105 = in thirty-one forty-five or forty, zero five, Psalm one hundred nineteen, \
one hundred five
        Genesis 1:3, a 4:1 mix, 1:50,000 = Genesis one three, a four to one mix, one to fifty thousand
        won 3-1, drew 2–2, led 102-99 = won three one, drew two two, led one hundred two, ninety-nine
        9-4=5, 384–322 BC = nine minus four equals five, three hundred eighty-four to three hundred twenty-two BC
        in 2005 – 25 left = in two thousand five, twenty-five left
        $40 – $2.50 or $2 – $40 = forty dollars, two dollars fifty or two to forty dollars
        5~8 kg, 5%~8%, ~9 = five to eight kilograms, five percent to eight percent, about nine
        LM317T, AB-12V, 2x12V = LM three hundred seventeen T, AB-twelve V, two times twelve volts
        a 4X4 on 01-Feb-98 = a four times four on the first of February, ninety-eight
        by late 1974 prices fell = by late nineteen seventy-four prices fell
        Part 02, room 02 = Part two, room zero two
        2 mg/kg/h, 6 +/- 1 = two milligrams per kilogram per hour, six plus or minus one
        1,2,3 and 3,5 = one, two, three and three comma five
        version 1.2.3 = version one dot two dot three
        1914–1918 and 1990-95 = nineteen fourteen to nineteen eighteen and nineteen ninety to ninety-five
        in 1500, 1500 people = in fifteen hundred, one thousand five hundred people
        the '80s, her 20s = the eighties, her twenties
        the 22nd and 3,000th = the twenty-second and three thousandth
        2 1/4 miles, ½ cup, 9/4 = two and one quarter miles, one half cup, nine over four
        $1.5M, $5k, £3bn = one point five million dollars, five thousand dollars, three billion pounds
        $5-10 million = five to ten million dollars
        -$3.05, $0.99, £0.50 = minus three dollars and five cents, ninety-nine cents, fifty pence
        a $5 bill, €20/month, 30 USD = a five dollar bill, twenty euros per month, thirty US dollars
        -5 °C to −12.5°C = minus five degrees Celsius to minus twelve point five degrees Celsius
        10-15 km/h, 5 µg/m³ = ten to fifteen kilometers per hour, five micrograms per cubic meter
        a 5 km run at 50 Mbps = a five kilometer run at fifty megabits per second
        5m people, seat 12A, 340 A.D. = five m people, seat twelve A, three hundred forty A.D.
        5'11" = five feet eleven inches
        400 lbs. of beef and 2 oz. = four hundred pounds of beef and two ounces.
        2d 3h 4m = two days, three hours, and four minutes
        3/4/2021 = three slash four slash twenty twenty-one
        25/12/2021 = the twenty-fifth of December, twenty twenty-one
        due 3/4 = due three slash four
        Sept. 3rd, 2019 = September third, twenty nineteen
        July 4-6, Mon-Fri = July fourth to sixth, Monday to Friday
        in March 5 people left, and 5 may go = in March five people left, and five may go
        2031-04-09T14:30:00Z = April ninth, twenty thirty-one, fourteen thirty UTC
        at 7:05 a.m. or 9-5pm = at seven oh five AM or nine to five PM
        at 14:05:09 = at fourteen oh five and nine seconds
        lap 1:02:03 = lap one hour, two minutes, and three seconds
        John 3:16, won 3:2 = John three sixteen, won three to two
        +1 (555) 010-4477 = plus one, five five five, zero one zero, four four seven seven
        PIN 4821, call 500 people = PIN four eight two one, call five hundred people
        500-1000 = five hundred to one thousand
        2+2=4, 3x4, 10⁸ = two plus two equals four, three times four, ten to the power of eight
        π/2 and √9 = pi divided by two and the square root of nine
        6e-3 = six times ten to the power of minus three
        No. 5, #1, <5 = number five, number one, less than five
        World War I was over = World War one was over
        Henry VIII's wives, Act IV, Scene ii = Henry the eighth's wives, Act four, Scene two
    """,
    "german": """
        7.200.000 und 1.234,56 € = sieben Millionen zweihunderttausend und eintausendzweihundertvierunddreißig Euro \
sechsundfünfzig
        2,5 Mio. Euro, 5,- € = zwei Komma fünf Millionen Euro, fünf Euro
        21.5 °C in Abschnitt 3.2 = einundzwanzig Komma fünf Grad Celsius in Abschnitt drei Punkt zwei
        vom 3. bis 5. Mai = vom dritten bis fünften Mai
        der 2. Stock, in der 2. Etage, ihr 3. Kind = der zweite Stock, in der zweiten Etage, ihr drittes Kind
        Es waren 3. = Es waren drei.
        1 Stunde, in 1 Stunde, mit 1 Kind = eine Stunde, in einer Stunde, mit einem Kind
        Gleis 1 ist frei, in 3 d = Gleis eins ist frei, in drei Tagen
        am 24.12. um 1:05 = am vierundzwanzigsten Dezember um ein Uhr fünf
        14.30 Uhr, Stand 21:19 = vierzehn Uhr dreißig, Stand einundzwanzig neunzehn
        um 8:30 am Bahnhof = um acht Uhr dreißig am Bahnhof
        Fr, 25. Dez. 2026 = Freitag, fünfundzwanzigster Dezember zweitausendsechsundzwanzig
        unter Ludwig XIV. lebte er = unter Ludwig dem vierzehnten lebte er
        ein 2:1 Sieg, mit 31:45 = ein zwei zu eins Sieg, mit einunddreißig fünfundvierzig
        1-mal, 3fach, die 1-jährige = einmal, dreifach, die einjährige
        2 1/2 h = zweieinhalb Stunden
    """,
    "french": """
        la 1re fois, le XIXe siècle, François Ier = la première fois, le dix-neuvième siècle, François premier
        de 9h-12h30 = de neuf heures à douze heures trente
        21 personnes, 1 livre, 1 £ = vingt-et-une personnes, un livre, une livre sterling
        2,5 M€, 2 000 000 $ = deux virgule cinq millions d'euros, deux millions de dollars
        lun. 3 janv. 2022 = lundi trois janvier deux mille vingt-deux
        le 3 septembre, 2021 = le trois septembre deux mille vingt-et-un
        3 l'ont vu = trois l'ont vu
    """,
    "spanish": """
        1 libro, 1 persona, 21 días, 200 personas = un libro, una persona, veintiún días, doscientas personas
        el 3.er piso, la 1.ª vez = el tercer piso, la primera vez
        Felipe VI, Alfonso XIII, siglo XXI = Felipe sexto, Alfonso trece, siglo veintiuno
        ganó 3-1 fuera = ganó tres uno fuera
        $ 4,500 o 4,500 = cuatro mil quinientos dólares o cuatro coma quinientos
        9 hab./km², 9 por km² = nueve hab. por kilómetro cuadrado, nueve por kilómetro cuadrado
        los 90s, Napoleón III = los noventa, Napoleón tercero
        a 2º C, el 1ero = a dos grados Celsius, el primero
        a las 20:05 = a las veinte horas y cinco
        2.000.000 €, 25 ºC = dos millones de euros, veinticinco grados Celsius
    """,
    "italian": """
        il 1° maggio, il 3° piano, 30° all'ombra = il primo maggio, il terzo piano, trenta gradi all'ombra
        alle 14.30, anni '80, XX secolo = alle quattordici e trenta, anni ottanta, ventesimo secolo
        3,20 € e 2/3 = tre euro e venti e due terzi
    """,
    "portuguese": """
        2 pessoas, 2 dias, 200 casas = duas pessoas, dois dias, duzentas casas
        R$ 1,01 e R$ 3 bi = um real e um centavo e três bilhões de reais
        25/12/2025 às 14h30 = vinte e cinco de dezembro de dois mil e vinte e cinco às catorze horas e trinta
    """,
    "dutch": """
        1 appel, de 21ste keer = één appel, de eenentwintigste keer
        ma 3 jan. om 14.30 uur = maandag drie januari om veertien uur dertig
        € 1.250,50 = duizendtweehonderdvijftig euro vijftig
    """,
}
CASES = [
    (language, *line.strip().split(" = ")) for language, lines in READINGS.items() for line in lines.strip().split("\n")
]
PIECES = """
    0 1 3 05 12 31 99 555 1984 000 99999999999999999 ٣ . , : / - + ( ) $ € % ° km h e er th º pm Uhr May Okt Fri
    Chapter Henry I XIV x ^ ½ = Mio. T
"""


@pytest.mark.parametrize(("language", "written", "spoken"), CASES, ids=[written for _, written, _ in CASES])
def test_a_span_is_said_as_a_person_would(language, written, spoken):
    assert spell_numbers(written, language) == spoken


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("english", "I saw Malcolm X take vitamin C, in the book I read."),
        ("english", "I told Charles I would give IV fluids, size XL, in C++."),
        ("english", "We sat in the Sun, and May came in March."),
        ("french", "Le chat et Ce soir, dim de mar."),
        ("italian", "I ragazzi vi mixano."),
        ("german", "So ist das, Herr V. Meier."),
    ],
)
def test_what_only_looks_special_is_left_alone(language, text):
    assert spell_numbers(text, language) == text


@pytest.mark.parametrize("language", LANGUAGES)
def test_cldr_names_every_unit(language):
    words = language_for(language)
    for unit in set(units_for(words).units.values()):
        assert regex.fullmatch(r"[\p{L} ’'-]{3,}", words.unit_name(unit, False)), unit


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*PIECES.split(), *" " * 10]), max_size=8), st.sampled_from(LANGUAGES))
def test_no_digit_is_left_and_spans_do_not_overlap(pieces, language):
    text = "".join(pieces)
    assert not regex.search(r"[\d½]", spell_numbers(text, language))
    places = [place for each in readings(text, language) for place in (each.start, each.end)]
    assert places == sorted(places)


@pytest.mark.parametrize(("language", "written", "spoken"), CASES, ids=[written for _, written, _ in CASES])
def test_word_by_word_gives_the_same(language, written, spoken):
    said, context, held = [], [], []
    for word in [*written.split(), None]:
        held += [word] if word else []
        if held and not (word and may_continue(held, language)):
            text = " ".join([*context, *held])
            cursor = len(text) - len(" ".join(held))
            for each in readings(text, language, cursor):
                said, cursor = [*said, text[cursor : each.start], each.spoken], each.end
            said, context, held = [*said, text[cursor:], " "], [*context, *held][-CONTEXT_WORDS:], []
    assert "".join(said).split() == spoken.split()
