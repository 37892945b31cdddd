"""The word error rate."""

import re
import unicodedata

from rapidfuzz.distance import Levenshtein

# Scripts with no spaces between words are counted by character.
_UNSPACED = re.compile("([\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff])")


def words(text: str) -> list[str]:
    """Without case or punctuation."""
    plain = unicodedata.normalize("NFKC", text).casefold().replace("'", "").replace("\u2019", "")
    spaced = "".join(" " if unicodedata.category(each).startswith("P") else each for each in plain)
    return _UNSPACED.sub(r" \1 ", spaced).split()


def word_error_rate(heard: str, reference: str) -> float:
    return Levenshtein.distance(words(heard), words(reference)) / max(1, len(words(reference)))
