"""The words after which a full stop may not end a sentence, and those which show that it did.

The lists serve all languages at once, since a model that finds the language by itself is not told which it is. Each
has a line or more for English, French, German, Italian, Spanish, Portuguese and Dutch, in that order.
"""

from enum import IntEnum, auto

import regex

from qtts.text.tokens import words


class Ends(IntEnum):
    """When the full stop after a word ends the sentence, from the likeliest to the least."""

    ALWAYS = auto()
    UNLESS_NUMBER = auto()  # "No. 5"
    BEFORE_CAPITAL = auto()  # "pens, etc. Bring them"
    BEFORE_OPENER = auto()  # "the U.S. Then", but not "the U.S. Navy"
    NEVER = auto()  # "Dr. Ames"


# An entry in lower case also matches with capitals. One with a capital matches only as written.
_LEADING = words("""
    mr mrs Ms Mx dr prof Rev Hon Gen Col Lt sgt capt cpt Gov Sen Rep Pres messrs Mt Maj Adm Cmdr Cpl Pvt Supt Insp Brig
    vs cf viz e.g i.e approx
    mme mmes mlle mlles MM Pr Mgr p.ex c.-à-d c-à-d
    Hr Hrn Frl bzw vgl z.b d.h ggf sog bspw inkl exkl zzgl evtl Dipl
    Sig sigg sig.ra dott Ing avv geom cfr p.es
    sra srta sres sras dra Dña Lic Lcdo Excmo Ilmo p.ej aprox
    Exmo Exma profa Eng
    dhr mevr drs bijv d.w.z o.a m.b.t i.p.v t.o.v
    ул проф им
""")
_BEFORE_NAMES = words("""
    St Ste Ft Sr Fr Assoc Asst Univ Natl Intl Dept Ph.D incl excl esp feat ca resp
    Mon Tue Tues Wed Thu Thur Thurs Fri Sat Sun
    av apr boul bd env éd coll chap
    Mo Di Mi Do Sa So mio mrd tsd Std Min Sek Str Nr Abs Abb Bd Hrsg Kap Tel Fa Chr geb gest gem lt allg ehem einschl
    insb mind eigtl urspr Gebr hl kath ev Prof dt engl franz Pkt Stk Anm Aufl Verf Abt Jg Ausg Bhf
    sig On Rag Arch Egr Gent Spett mln mld
    Ud Uds Vd Vds Sto Sta Avda Gral Arq Pza Dpto Cía
    Pe Exa Prof.ª
    ir ing mw zgn ong evt bv nl Burg
    гг см пос дер пер просп пл наб оз св тов акад доц
""")
_TRAILING = words("""
    etc inc ltd co corp bros jr esq st ave rd blvd dept govt a.m p.m vol vols figs ch pp sec secs eq tel ext oz lb lbs
    ft hr hrs mins yr yrs tsp tbsp qt pt sq misc ibid op cit eds apt appt avg Mar Bart Hosp Inst Soc Assn Mass Calif Fla
    Conn Penn Ariz Colo Mich Minn Tenn Okla Wis Va Ga Pa
    jan feb jun jul aug sep sept oct nov dec
    janv févr avr juil déc lun mer jeu ven hab cie éq
    usw usf jh jhd okt dez mrz nr
    ecc pag pagg sgg ott gio dic lug
    pág págs núm ene abr mié jue sáb admón izq dcha ej
    ltda fev séc qua
    enz blz mrt okt jl
    др
""")
_ALSO_WORDS = words("""
    no nos n° nº fig art est al ed min max mar para ref sat sun wed mon tue thu fri
    sam dim
    gen mag giu ago set sab dom cap
    may vie
    out seg ter qui sex
    ma di wo do vr za zo
""")
_UNITS = words("min max ms mm г гг см")  # after a number: "1990 г.", but "г. Тверь"

OPENERS = words("""
    The A An It I He She We They You This That These Those There Here Then But And In So If When What Who Why Where
    How Which Did Do Does Is Are Was Were Can Could Would Should Have Has My Our Your His Her Their Its Now Yes No Not
    Please Thanks However After Before For On At As To With All Some Let Also Next Today
    Le La Les Un Une Il Ils Elle Elles Je Tu Nous Vous Ce Cette Ces Cela Mais Et Puis Alors Dans Pour Quand Si Ensuite
    Der Die Das Den Dem Ein Eine Er Sie Es Ich Du Wir Ihr Man Dann Danach Aber Und Doch Auch Da Dort Hier Jetzt Heute
    Dies Diese Dieser Dieses Wenn Wer Wie Wo Warum Im Am Um Mit Nach Für Bei Bitte Sein Seine Mein Meine Nun Deshalb
    Lo Gli Una Io Lui Lei Noi Loro Questo Questa Poi Ma Non Per Quando Che È
    El Los Las Él Ella Ellos Yo Este Esta Esto Eso Pero Luego En Es Se Por Cuando Después
    O Os Um Uma Ele Ela Eles Eu Nós Isso Isto Mas Depois Em Não É
    De Het Een Hij Zij Ze Ik Wij Je Dit Dat Deze Maar Toen Daarna Als Wat Op
""")
IN_NAMES = words("Le La De Da Do El Lo Los O")  # "J. De Vries"
GERMAN_BEFORE_ORDINALS = words("am im vom zum zur beim der den dem des bis ab")
WEEKDAYS = words("""
    monday tuesday wednesday thursday friday saturday sunday mon tue tues wed thu thur thurs fri sat sun
    montag dienstag mittwoch donnerstag freitag samstag sonntag
""")
# A capital on these says nothing about the sentence: "at 5 p.m. Monday".
AFTER_TIMES = words("""
    Monday Tuesday Wednesday Thursday Friday Saturday Sunday Mon Tue Wed Thu Fri Sat Sun Jan Feb Mar Apr Jun Jul Aug
    Sep Sept Oct Nov Dec Eastern Central Pacific Mr Mrs Ms Dr
""")

_INITIALS = regex.compile(r"(?:\p{L}{1,2}\.-?)+\p{L}{1,2}|\p{L}|(\p{Lu})\1")  # the last is a plural: "EE. UU."
_ROMAN = regex.compile(r"(?=[IVX])X{0,3}(?:IX|IV|V?I{0,3})")
_NO_VOWEL = regex.compile(r"[B-DF-HJ-NP-TV-XZb-df-hj-np-tv-xz][b-df-hj-np-tv-xz]{1,5}")
_GERMAN_COMPOUND = regex.compile(r"\p{Lu}\p{L}+(?:str|nr)|(?:\p{Lu}\p{Ll}?){1,2}St")  # Hauptstr., Kundennr., MwSt.
_WORD = r"(?:[\p{L}\p{M}\p{N}°]|(?<=\w)(?:['’:]|\.-?)(?=\w)|(?<=\w)/|(?<=\.-\w)-)"
_LAST_WORD = regex.compile(rf"(?r){_WORD}{{1,30}}$")
_ELISION = regex.compile(r"(?i)^(?:[ld]|(?:de|a|da|ne|su)ll|un)['’]")
_SPACED_INITIALS = regex.compile(r"(?r)(?<![\w'’])(?:\p{L}\. ){1,2}\p{L}{1,2}$")


def last_word(text: str) -> str:
    """Give a text's last word, with the full stops inside it, but without a dash or a quotation mark before it."""
    found = _LAST_WORD.search(text)
    return _ELISION.sub("", found[0]) if found else ""


def _listed(word: str, listed: frozenset[str]) -> bool:
    return word in listed or word.lower() in listed


def stop_after(text: str, language: str) -> Ends:
    """When a full stop after this text ends the sentence."""
    word = last_word(text)
    follows_number = text[: len(text) - len(word)].rstrip()[-1:].isdigit()
    spaced = _SPACED_INITIALS.search(text)
    closed_up = spaced[0].replace(" ", "") if spaced and spaced[0][0].islower() else word
    if _listed(word, _LEADING) or _listed(closed_up, _LEADING):
        return Ends.NEVER
    if word.istitle() and word.upper() != word and word in _BEFORE_NAMES:
        return Ends.BEFORE_OPENER
    if _listed(word, _TRAILING) or closed_up in _TRAILING or (follows_number and word in _UNITS):
        # German nouns have capitals too.
        return Ends.BEFORE_OPENER if language == "german" and word not in ("usw", "etc") else Ends.BEFORE_CAPITAL
    if _listed(word, _BEFORE_NAMES) or _GERMAN_COMPOUND.fullmatch(word):
        return Ends.BEFORE_OPENER
    if _ROMAN.fullmatch(word) and len(word) > 1:
        return Ends.BEFORE_OPENER if language == "german" else Ends.BEFORE_CAPITAL
    if _INITIALS.fullmatch(word):
        is_unit_or_variable = word in ("x", "y") or (follows_number and word in ("m", "g", "l", "s", "h", "W"))
        return Ends.BEFORE_CAPITAL if is_unit_or_variable else Ends.BEFORE_OPENER
    if word in ("min", "max") and language == "german":
        return Ends.BEFORE_OPENER
    if text.endswith("et al") or (_NO_VOWEL.fullmatch(word) and not follows_number):
        return Ends.BEFORE_CAPITAL
    return Ends.UNLESS_NUMBER if _listed(word, _ALSO_WORDS) else Ends.ALWAYS
