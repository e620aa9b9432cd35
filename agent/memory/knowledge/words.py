"""Words in any case and script."""

import unicodedata

import regex

# These scripts put no space between words (or, in Korean, before a particle), so each character counts as one.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{So}"
WORD = regex.compile(rf"(?V1)[{UNSPACED}]|[[\p{{L}}\p{{N}}\p{{M}}]--[{UNSPACED}]]+(?:(?:\+\+|#)(?!\w))?")


def fold(text: str) -> str:
    folded = unicodedata.normalize("NFKC", text).casefold().strip()
    # Turkish has two letters i, and their capitals fold to neither.
    return folded.replace("i\u0307", "i").replace("ı", "i")


def words(text: str) -> list[str]:
    return WORD.findall(fold(text))


class Prose:
    """A text that is asked for many phrases."""

    def __init__(self, found: list[str]) -> None:
        self.known = set(found)
        self.spaced = f" {' '.join(found)} "

    def says(self, phrase: list[str]) -> bool:
        if not phrase or not self.known.issuperset(phrase):
            return False
        return len(phrase) == 1 or f" {' '.join(phrase)} " in self.spaced
