"""What is assumed about slips before any example is seen.

Each figure is the chance that a misspelt word has that slip at one given place where it could.
The sorts of slip hold for any alphabet. The keyboard and the sounds are those of English.
"""

from collections.abc import Iterator
from itertools import pairwise, permutations, product

import numpy as np

from gramline.core.arrays import ByteArray
from gramline.models.corrector.letters import FIRST_LETTER, Alphabet, unaccented

Slip = tuple[str, str, float]  # What was meant, what was typed, and the chance.

VOWELS = "aeiouyаеиоуыэюяαεηιουω"
_MOST_SWAPPED = 72  # Swaps are listed for only so many letters, to bound the table of costs.
_KEYBOARD = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
_ALIKE = (
    "c s,c k,s z,g j,m n,d t,b p,b d,f v,k q,c q,u w,f ph,f gh,f th,k ck,c ck,k ch,x ks,x cs,x ct,"
    "s sc,c sc,ss c,ss sc,sh ch,sh ti,sh ci,sh si,sh s,ti si,ti ci,ch tch,g dg,j dg,n kn,n gn,r wr,"
    "w wh,m mb,m mn,t ed,d ed,t ght,te ght,qu kw,qu cw,ee ea,ee ie,ea ie,ee i,y ie,y ey,y ee,i igh,"
    "ai ay,ai ei,a ai,a ay,o oa,o ow,ou ow,oo u,oo ew,oo ou,ew ue,or au,or aw,au aw,oi oy,le el,"
    "le al,er re,er a,ous us"
)
# Letters that sound alike, for the index. Those of the first group are left out of a word's sound.
_SOUNDS = (VOWELS + "hw'ьъ", "cksqxz", "gj", "fv", "dt", "mn")


def usual_slips(alphabet: Alphabet) -> Iterator[Slip]:
    """Where two slips cover the same change, the likelier counts."""
    letters = alphabet.letters
    for letter in letters:
        vowel = unaccented(letter) in VOWELS
        left_out = 0.03 if vowel else 0.015
        yield letter, "", 0.3 if letter == "'" else left_out
        yield "", letter, 0.003 if vowel else 0.0005
        yield letter * 2, letter, 0.25
        yield letter, letter * 2, 0.004 if vowel else 0.015
    for meant, typed in permutations(letters, 2):
        plain = unaccented(meant), unaccented(typed)
        if plain[0] == plain[1]:
            yield meant, typed, 0.2 if typed == plain[0] else 0.01
        yield meant, typed, 0.012 if plain[0] in VOWELS and plain[1] in VOWELS else 0.0003
    for first, second in permutations(letters[:_MOST_SWAPPED], 2):
        yield first + second, second + first, 0.05 if {first, second} <= set(VOWELS) else 0.012
    for meant, typed in _neighbouring_keys():
        yield meant, typed, 0.002
        yield meant, meant + typed, 0.001
        yield meant, typed + meant, 0.001
    for pair in _ALIKE.split(","):
        for meant, typed in permutations(pair.split()):
            yield meant, typed, 0.02 if len(meant) >= len(typed) else 0.004


def _neighbouring_keys() -> Iterator[tuple[str, ...]]:
    pairs = [pair for row in _KEYBOARD for pair in pairwise(row)]
    for upper, lower in pairwise(_KEYBOARD):
        for place, key in enumerate(lower):
            pairs += product(key, upper[place : place + 2])
    for pair in pairs:
        yield from permutations(pair)


def sounds_of(alphabet: Alphabet) -> ByteArray:
    """For each letter code, a code shared by letters that sound alike, or 0 for the faint ones."""
    sounds = np.arange(alphabet.size, dtype=np.uint8)
    for code, letter in enumerate(alphabet.letters, FIRST_LETTER):
        for number, group in enumerate(_SOUNDS):
            if unaccented(letter) in group:
                sounds[code] = 256 - number if number else 0  # Above every letter's code.
    return sounds
