"""Generated misspellings: seeded slips of the keyboard and of the ear, made in real English."""

import random
import re

import pyarrow as pa

from gramline.demo.samples.english import documentation

_RATE = 0.08  # Of the plain words of four letters or more.
_SOUNDS = {
    "ie": "ei",
    "ei": "ie",
    "ph": "f",
    "ence": "ance",
    "ent": "ant",
    "able": "ible",
    "c": "s",
}


def rows(count: int, seed: int = 0) -> pa.Table:
    """`count` paragraphs as `target`, each with its misspelt `text`."""
    draw, paragraphs = random.Random(seed), documentation()["text"].to_pylist()
    draw.shuffle(paragraphs)
    targets = [paragraphs[i % len(paragraphs)] for i in range(count)]
    texts = [misspelt(target, draw) for target in targets]
    return pa.table(
        {"text": pa.array(texts, pa.string()), "target": pa.array(targets, pa.string())}
    )


def misspelt(text: str, draw: random.Random) -> str:
    def sometimes(match: re.Match[str]) -> str:
        return _slip(match[0], draw) if draw.random() < _RATE else match[0]

    return re.sub(r"(?<!\S)[a-z]{4,}(?: |$)", sometimes, text)


def _slip(word: str, draw: random.Random) -> str:
    """`word` ends with its space, unless it ends the text."""
    at = draw.randrange(1, len(word.rstrip()) - 1)
    before, letter, after = word[:at], word[at], word[at + 1 :]
    slips = [
        before + after,
        before + letter * 2 + after,
        before + after[0] + letter + after[1:],
        before + draw.choice("aeiou" if letter in "aeiou" else "bcdfglmnprst") + after,
        re.sub(r"(.)\1", r"\1", word),
        draw.choice([word.rstrip(), f"{before} {letter}{after}"]),
        *(word.replace(meant, typed, 1) for meant, typed in _SOUNDS.items()),
    ]
    return draw.choice([slip for slip in slips if slip != word])
