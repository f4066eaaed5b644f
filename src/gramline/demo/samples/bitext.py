"""English-French pairs and their links, generated from a small grammar.

It has what makes alignment hard, in miniature: adjectives and pronouns that change places,
agreement in gender, and words that become two.
"""

import random

import pyarrow as pa

Phrase = list[tuple[str, int]]  # Words, each with the number of the idea that it expresses.


def _entries(text: str) -> list[list[str]]:
    return [[form.replace("_", " ") for form in entry.split("/")] for entry in text.split()]


_NAMES = _entries("John/Jean Mary/Marie Peter/Pierre Lucy/Lucie James/Jacques Helen/Hélène")
_PEOPLE = _entries(
    "teacher/professeur/m doctor/médecin/m boy/garçon/m girl/fille/f woman/femme/f king/roi/m "
    "queen/reine/f neighbour/voisin/m baker/boulanger/m singer/chanteuse/f dog/chien/m cat/chat/m "
    "farmer/fermier/m painter/peintre/m cow/vache/f sailor/marin/m judge/juge/m goat/chèvre/f"
)
_THINGS = _entries(
    "book/livre/m car/voiture/f letter/lettre/f table/table/f chair/chaise/f flower/fleur/f "
    "boat/bateau/m hat/chapeau/m key/clé/f bottle/bouteille/f cake/gâteau/m bicycle/vélo/m "
    "potato/pomme_de_terre/f newspaper/journal/m shirt/chemise/f box/boîte/f lamp/lampe/f"
)
_PLACES = _entries(
    "garden/jardin/m kitchen/cuisine/f house/maison/f village/village/m forest/forêt/f "
    "street/rue/f shop/magasin/m station/gare/f park/parc/m library/bibliothèque/f"
)
_BEFORE = _entries("small/petit/petite big/grand/grande pretty/joli/jolie old/vieux/vieille")
_AFTER = _entries(
    "red/rouge/rouge blue/bleu/bleue green/vert/verte black/noir/noire white/blanc/blanche "
    "heavy/lourd/lourde strange/étrange/étrange famous/célèbre/célèbre English/anglais/anglaise"
)
_ARTICLES = _entries("the/le/la the/le/la a/un/une this/ce/cette my/mon/ma our/notre/notre")
_VERBS = _entries(
    "sees/see/voit finds/find/trouve looks_for/look_for/cherche draws/draw/dessine "
    "wants/want/veut hides/hide/cache prefers/prefer/préfère carries/carry/porte "
    "watches/watch/regarde hates/hate/déteste"
)
_PRONOUNS = _entries("me/me us/nous you/vous them/les")
_PREPOSITIONS = _entries("in/dans behind/derrière in_front_of/devant")
_TIMES = _entries("today/aujourd'hui now/maintenant every_day/chaque_jour tonight/ce_soir")


class _Writer:
    """Each method gives a pair of phrases: English at index 0, and French at index 1."""

    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed)
        self._ideas = 0

    def sentence(self) -> tuple[Phrase, Phrase]:
        english, french = self._one_of(_NAMES) if self._chance(0.3) else self._noun(_PEOPLE)
        does, do, conjugated = self._random.choice(_VERBS)
        negative, pronoun = self._chance(0.2), self._chance(0.15)
        verb = self._idea(do if negative else does, conjugated)
        denial = self._idea("does not", "ne pas") if negative else ([], [])
        if pronoun:
            thing = self._one_of(_PRONOUNS)
        else:
            thing = self._one_of(_NAMES) if self._chance(0.15) else self._noun(_THINGS + _PEOPLE)
        english += denial[0] + verb[0] + thing[0]
        ne, pas = denial[1][:1], denial[1][1:]
        french += ne + thing[1] + verb[1] + pas if pronoun else ne + verb[1] + pas + thing[1]
        endings = [self._one_of(_PREPOSITIONS), self._noun(_PLACES)] if self._chance(0.4) else []
        endings += [self._one_of(_TIMES)] if self._chance(0.25) else []
        for ending in endings:
            english, french = english + ending[0], french + ending[1]
        return english, french

    def _noun(self, nouns: list[list[str]]) -> tuple[Phrase, Phrase]:
        english, french, gender = self._random.choice(nouns)
        form = 1 if gender == "m" else 2
        article, noun = self._one_of(_ARTICLES, form), self._idea(english, french)
        before = self._one_of(_BEFORE, form) if self._chance(0.25) else ([], [])
        after = self._one_of(_AFTER, form) if self._chance(0.35) else ([], [])
        rest = before[0] + after[0] + noun[0]
        (english_article, idea), (next_word, _) = article[0][0], rest[0]
        if english_article == "a" and next_word[0] in "aeiouE":
            article[0][0] = "an", idea
        return article[0] + rest, article[1] + before[1] + noun[1] + after[1]

    def _one_of(self, entries: list[list[str]], form: int = 1) -> tuple[Phrase, Phrase]:
        entry = self._random.choice(entries)
        return self._idea(entry[0], entry[form])

    def _idea(self, english: str, french: str) -> tuple[Phrase, Phrase]:
        self._ideas += 1
        number = self._ideas
        return [(w, number) for w in english.split()], [(w, number) for w in french.split()]

    def _chance(self, probability: float) -> bool:
        return self._random.random() < probability


def _text(phrase: Phrase) -> str:
    text = " ".join(word for word, _ in phrase)
    return f"{text[0].upper()}{text[1:]}."


def _links(english: Phrase, french: Phrase) -> str:
    """An idea with one word on each side gives a sure link, and any other gives possible ones."""
    ideas = [idea for _, idea in english + french]
    return " ".join(
        f"{i}{'-' if ideas.count(idea) == 2 else '?'}{j}"
        for i, (_, idea) in enumerate(english)
        for j, (_, other) in enumerate(french)
        if idea == other
    )


def rows(count: int, seed: int = 0) -> pa.Table:
    """Generated rows of English `source`, French `target` and gold `links`."""
    writer = _Writer(seed)
    pairs = [writer.sentence() for _ in range(count)]
    columns = {
        "source": [_text(english) for english, _ in pairs],
        "target": [_text(french) for _, french in pairs],
        "links": [_links(*pair) for pair in pairs],
    }
    return pa.table({name: pa.array(texts, pa.string()) for name, texts in columns.items()})
