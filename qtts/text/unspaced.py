"""Scripts that are written without spaces between words. Each name is the inside of a character class.

Kept work is found by the text of its segments, so a change that moves a cut has those segments spoken again.
"""

HAN_AND_KANA = r"\p{Han}\p{Hiragana}\p{Katakana}"  # a character is a syllable or a word
SOUTHEAST_ASIAN = r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"  # a word has several letters, and a space ends a phrase
UNSPACED = HAN_AND_KANA + SOUTHEAST_ASIAN
WIDE = HAN_AND_KANA + "・ー\u3000-\u303f\uff00-\uffef"  # with their punctuation: a wrap between two is no space
# The main blocks of HAN_AND_KANA, for `re`, which knows no scripts. `import qtts` does not load `regex`.
IDEOGRAPHS = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff"
