"""Hunspell dictionaries: a `.dic` file of stems, and an `.aff` file of rules beside it.

Hunspell itself decides what is a word, compounds included. It cannot list its words, and the
corrector suggests only from a list, so the affixes are applied here and Hunspell checks the forms.
"""

import codecs
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Arrays, BoolArray
from gramline.core.errors import InputError
from gramline.core.files import Scratch
from gramline.models.text.wordlist import WordList

MOST_FORMS = 800_000  # Past this many, forms are known but not listed. Short stems come first.
# A dictionary has no counts. These are what a word's ln P loses, by what the dictionary does tell.
_LETTER_COST, _AFFIX_COST, _CAPITAL_COST = 0.5, 1.0, 2.5
_RULE_BONUS = 0.35  # For each of a stem's first few rules, since common words take more affixes.
_MOST_RULES = 5


def is_hunspell(path: str) -> bool:
    """A `.dic` file that starts with the number of its stems, or has an `.aff` file beside it."""
    dic = Path(path)
    if dic.suffix.lower() == ".aff":
        raise InputError(f"{path} holds Hunspell's affixes. Name the .dic file beside it.")
    if dic.suffix.lower() != ".dic":
        return False
    if dic.with_suffix(".aff").is_file():
        return True
    if re.match(rb"(\xef\xbb\xbf)?\d+\s.*/", dic.read_bytes(), re.DOTALL):
        raise InputError(
            f"{path} is a Hunspell dictionary, which lists only stems. Put its affix file, "
            f"{dic.with_suffix('.aff').name}, in the same folder."
        )
    return False


def refuse_stems(lines: pa.Array) -> None:
    """A `.dic` file that is given as the input would be learned from without its affixes."""
    flagged = pc.match_substring_regex(lines[1:1000], r"^\S+/\S+(\s|$)").true_count
    if flagged > len(lines[1:1000]) / 4 and str(lines[0]).strip().isdecimal():
        raise InputError("The input is a Hunspell dictionary. Name it with --dictionary instead.")


class Hunspell:
    def __init__(self, stems: bytes, affixes: bytes) -> None:
        try:
            import hunspell  # type: ignore[import-untyped]
        except ImportError:
            raise InputError(
                "A Hunspell dictionary needs a package: pip install chunspell"
            ) from None
        self._stems, self._affixes = stems, affixes
        self._scratch = Scratch()  # The library reads only files.
        (self._scratch.folder / "words.dic").write_bytes(stems)
        (self._scratch.folder / "words.aff").write_bytes(affixes)
        self._checker = hunspell.Hunspell("words", str(self._scratch.folder))

    def __reduce__(self) -> tuple[type[Self], tuple[bytes, bytes]]:
        return type(self), (self._stems, self._affixes)  # The library's object does not pickle.

    @classmethod
    def read(cls, path: str) -> Self:
        stems, affixes = Path(path).read_bytes(), Path(path).with_suffix(".aff").read_bytes()
        try:
            encoding = _encoding_of(affixes)
        except LookupError as error:
            raise InputError(
                f"The affix file of {path} has an {error}. Convert both to UTF-8."
            ) from None
        if encoding == "cp1251":  # Hunspell's name for it is not one that the library can look up.
            stems, affixes = (
                content.decode(encoding, "replace").encode() for content in (stems, affixes)
            )
            affixes = _ENCODING.sub(b"SET UTF-8", affixes)
        return cls(stems, affixes)

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self | None:
        if "hunspell_stems" not in arrays:
            return None
        return cls(arrays["hunspell_stems"].tobytes(), arrays["hunspell_affixes"].tobytes())

    def to_arrays(self) -> Arrays:
        files = {"hunspell_stems": self._stems, "hunspell_affixes": self._affixes}
        return {name: np.frombuffer(content, np.uint8) for name, content in files.items()}

    def accepts(self, words: pa.Array) -> BoolArray:
        """Which lower-case words are right, in that case or another."""
        return np.array(
            [
                self._is_word(word)
                or self._is_word(word.capitalize())
                or self._is_word(word.upper())
                for word in words.to_pylist()
            ],
            np.bool_,
        )

    def _is_word(self, word: str) -> bool:
        try:
            return bool(self._checker.spell(word))
        except UnicodeEncodeError:  # It has a letter that the dictionary's encoding lacks.
            return False

    def forms(self) -> WordList:
        """The words in lower case, each with a guess at its share of text. The best guess is 1."""
        encoding = _encoding_of(self._affixes)
        rules = _Rules(self._affixes.decode(encoding, "replace"))
        lines = self._stems.decode(encoding, "replace").splitlines()[1:]
        entries = (line.split()[0].partition("/") for line in lines if line[:1].strip())
        stems = [(stem, rules.flags_in(flags)) for stem, _, flags in entries]
        stems.sort(key=lambda entry: len(entry[0]))
        plain = ((stem, _cost(stem, flags)) for stem, flags in stems)
        inflected = (
            (form, _cost(stem, flags) + _AFFIX_COST * affixes)
            for stem, flags in stems
            for form, affixes in rules.forms_of(stem, flags)
        )
        costs: dict[str, float] = {}
        for form, cost in islice(chain(plain, inflected), MOST_FORMS):
            if cost < costs.get(form.lower(), np.inf) and self._is_word(form):
                costs[form.lower()] = cost
        least = np.fromiter(costs.values(), np.float64)
        words = pc.replace_substring(pa.array(list(costs), pa.string()), "’", "'")
        return WordList(words, np.exp(least.min(initial=np.inf) - least))


_ENCODING = re.compile(rb"(?m)^(?:\xef\xbb\xbf)?SET[ \t]+(\S+)")


def _encoding_of(affixes: bytes) -> str:
    declared = _ENCODING.search(affixes)
    name = declared[1].decode("latin-1") if declared else "latin-1"
    return codecs.lookup(name.removeprefix("microsoft-")).name


def _cost(stem: str, flags: list[str]) -> float:
    bonus = _RULE_BONUS * min(len(flags), _MOST_RULES)
    return _LETTER_COST * len(stem) + _CAPITAL_COST * (not stem.islower()) - bonus


class _Affix(NamedTuple):
    removed: str
    added: str
    condition: re.Pattern[str]  # On the stem's start for a prefix, and on its end for a suffix.


class _Rules:
    """The prefixes and suffixes of an affix file, by flag. Its other options are Hunspell's."""

    def __init__(self, text: str) -> None:
        self._flag_pattern, self._aliases = ".", list[str]()
        self._affixes: dict[tuple[str, str], list[_Affix]] = defaultdict(list)
        announced = set()  # The first line of each flag only gives the number of its rules.
        for option, *fields in filter(None, map(str.split, text.splitlines())):
            if option == "FLAG" and fields:
                self._flag_pattern = {"long": "..", "num": r"\d+"}.get(fields[0], ".")
            elif option == "AF" and fields:
                # The first line gives their number, so aliases count from 1.
                self._aliases.append(fields[0])
            elif option in ("PFX", "SFX") and len(fields) >= 3:
                if (option, fields[0]) in announced:
                    self._affixes[option, fields[0]].append(_affix(option, *fields[1:4]))
                announced.add((option, fields[0]))

    def flags_in(self, written: str) -> list[str]:
        if written.isdecimal() and int(written) < len(self._aliases):
            written = self._aliases[int(written)]
        return re.findall(self._flag_pattern, written)

    def forms_of(self, stem: str, flags: list[str]) -> Iterator[tuple[str, int]]:
        """The stem with a suffix, a prefix or both, and the number of those."""
        suffixed = [
            stem.removesuffix(affix.removed) + affix.added
            for flag in flags
            for affix in self._affixes.get(("SFX", flag), ())
            if stem.endswith(affix.removed) and affix.condition.search(stem)
        ]
        yield from ((form, 1) for form in suffixed)
        for affix in chain.from_iterable(self._affixes.get(("PFX", flag), ()) for flag in flags):
            if affix.condition.search(stem):
                yield affix.added + stem.removeprefix(affix.removed), 1
                yield from (
                    (affix.added + form.removeprefix(affix.removed), 2) for form in suffixed
                )


def _affix(option: str, removed: str, added: str, condition: str = ".") -> _Affix:
    """In the file, 0 stands for no letters. A condition has only letters, dots and [^sets]."""
    pieces = re.findall(r"\[(\^?)([^\]]+)\]|(.)", condition)
    pattern = "".join(
        f"[{negation}{re.escape(letters)}]" if letters else "." if one == "." else re.escape(one)
        for negation, letters, one in pieces
    )
    removed, added = ("" if part == "0" else part for part in (removed, added.partition("/")[0]))
    return _Affix(removed, added, re.compile(f"^{pattern}" if option == "PFX" else f"{pattern}$"))
