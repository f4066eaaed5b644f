"""Forms that the corpus lacks, guessed from those that it has.

If most words in -tor also occur in -tors, then `incinerators` is probably a word too. It should be
neither changed to `incinerator` nor missed as a correction. Nothing here is tied to one language.
"""

from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import (
    Arrays,
    Float64Array,
    Int64Array,
    joined_ranges,
    offsets_of,
    owners_of,
)

_MOST_STEMS = 40_000
_LONGEST_SUFFIX, _LONGEST_PREFIX = 4, 6
_LEAST_EXAMPLES = 10  # The stems that a rule must hold for.
_substring = pc.utf8_slice_codeunits


class _Caution(NamedTuple):
    ending: int  # Stems that end in this many of the same letters are taken to inflect alike.
    shortest_stem: int
    least_share: float  # Of those stems, that a rule must hold for.


_FOR_SUGGESTING = _Caution(ending=3, shortest_stem=5, least_share=0.15)
_FOR_KEEPING = _Caution(ending=2, shortest_stem=4, least_share=0.01)
_LEAST_PREFIX_SHARE = 0.001


def _stems(words: pa.Array, caution: _Caution) -> pa.Array:
    long_enough = pc.greater_equal(pc.utf8_length(words), caution.shortest_stem)
    return words.filter(long_enough)[:_MOST_STEMS]


def _suffix_rules(words: pa.Array, caution: _Caution) -> tuple[pa.Table, pa.Table]:
    """The stems as `base`, `ending` and `cut`, and the rules as `ending`, `cut`, `suffix`, `share`.

    A suffix either follows the whole stem or, if `cut` is 1, takes the place of its last letter.
    """
    long_words = _stems(words, caution)
    endings = _substring(long_words, -caution.ending)
    stems = pa.concat_tables(
        pa.table({"base": base, "ending": endings, "cut": np.full(len(long_words), cut)})
        for cut, base in enumerate([long_words, _substring(long_words, 0, -1)])
    )
    splits = pa.concat_tables(
        pa.table({"base": _substring(words, 0, -length), "suffix": _substring(words, -length)})
        for length in range(1, _LONGEST_SUFFIX + 1)
    )
    rules = (
        splits.join(stems, "base", join_type="inner", use_threads=False)
        .group_by(["ending", "cut", "suffix"], use_threads=False)
        .aggregate([([], "count_all")])
    )
    distinct, sizes = pc.value_counts(endings).flatten()
    examples = rules["count_all"].to_numpy()
    shares = examples / sizes.take(pc.index_in(rules["ending"], distinct)).to_numpy()
    rules = rules.append_column("share", pa.array(shares))
    return stems, rules.filter((examples >= _LEAST_EXAMPLES) & (shares >= caution.least_share))


def guess_forms(words: pa.Array) -> tuple[pa.Array, Float64Array]:
    """New forms of the first words, each with the share of like words that have such a form."""
    stems, rules = _suffix_rules(words, _FOR_SUGGESTING)
    matches = stems.join(rules, ["ending", "cut"], join_type="inner", use_threads=False)
    forms = pc.binary_join_element_wise(matches["base"], matches["suffix"], "")
    new = pa.table({"form": forms, "share": matches["share"]})
    new = new.filter(pc.invert(pc.is_in(forms, words)))
    new = new.sort_by([("share", "descending"), ("form", "ascending")])
    return new["form"].combine_chunks(), new["share"].to_numpy()


class Derivations(NamedTuple):
    """Ways in which some words may have been made from others."""

    owners: Int64Array  # The word that each is for.
    stems: pa.Array
    strengths: Float64Array  # ln of the rule's share, over the least share that a rule can have.


class Affixes(NamedTuple):
    """Rules too weak to suggest a form by, but enough to take a typed one for a word.

    A word that ends in tails[r] may be a form of the word that has endings[r] there instead.
    """

    tails: pa.Array  # In sorted order.
    endings: pa.Array
    strengths: Float64Array
    prefixes: pa.Array
    prefix_strengths: Float64Array

    @classmethod
    def learn(cls, words: pa.Array) -> Self:
        rules = _suffix_rules(words, _FOR_KEEPING)[1]
        endings = rules["ending"].combine_chunks()
        kept = pc.if_else(pc.equal(rules["cut"], 1), _substring(endings, 0, -1), endings)
        rules = rules.append_column("tail", pc.binary_join_element_wise(kept, rules["suffix"], ""))
        rules = rules.filter(pc.not_equal(rules["tail"], rules["ending"]))
        rules = rules.sort_by(
            [("tail", "ascending"), ("ending", "ascending"), ("cut", "ascending")]
        )

        stems = _stems(words, _FOR_KEEPING)
        heads = [
            _substring(words, 0, length).filter(pc.is_in(_substring(words, length), stems))
            for length in range(2, _LONGEST_PREFIX + 1)
        ]
        prefixes, counts = pc.value_counts(pa.concat_arrays(heads)).flatten()
        prefix_shares = counts.to_numpy() / max(len(stems), 1)
        usual = (counts.to_numpy() >= _LEAST_EXAMPLES) & (prefix_shares >= _LEAST_PREFIX_SHARE)
        return cls(
            tails=rules["tail"].combine_chunks(),
            endings=rules["ending"].combine_chunks(),
            strengths=np.log(rules["share"].to_numpy() / _FOR_KEEPING.least_share),
            prefixes=prefixes.filter(usual),
            prefix_strengths=np.log(prefix_shares[usual] / _LEAST_PREFIX_SHARE),
        )

    def to_arrays(self) -> Arrays:
        return {
            f"affixes_{name}": np.array(part.to_pylist(), str)
            if isinstance(part, pa.Array)
            else part
            for name, part in self._asdict().items()
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """A model that was saved without rules has none."""
        tails, endings, strengths, prefixes, prefix_strengths = (
            arrays.get(f"affixes_{name}", np.zeros(0)) for name in cls._fields
        )
        tails, endings, prefixes = (
            pa.array(a.tolist(), pa.string()) for a in (tails, endings, prefixes)
        )
        return cls(tails, endings, strengths, prefixes, prefix_strengths)

    def by_suffix(self, words: pa.Array) -> Derivations:
        lengths = range(_FOR_KEEPING.ending, _FOR_KEEPING.ending + _LONGEST_SUFFIX + 1)
        bases = pa.concat_arrays([_substring(words, 0, -length) for length in lengths])
        tails = pa.concat_arrays([_substring(words, -length) for length in lengths])
        distinct, counts = pc.value_counts(self.tails).flatten()
        starts = offsets_of(np.append(counts.to_numpy(), 0))  # The last is for a tail with no rule.
        groups = pc.index_in(tails, distinct).fill_null(len(distinct)).to_numpy()
        sizes = np.diff(starts)[groups]
        splits, rules = owners_of(offsets_of(sizes)), joined_ranges(starts[groups], sizes)
        stems = pc.binary_join_element_wise(bases.take(splits), self.endings.take(rules), "")
        return _with_long_stems(splits % max(len(words), 1), stems, self.strengths[rules])

    def by_prefix(self, words: pa.Array) -> Derivations:
        lengths = range(2, _LONGEST_PREFIX + 1)
        heads = pa.concat_arrays([_substring(words, 0, length) for length in lengths])
        rests = pa.concat_arrays([_substring(words, length) for length in lengths])
        rules = pc.index_in(heads, self.prefixes).fill_null(-1).to_numpy()
        splits = np.flatnonzero(rules >= 0)
        strengths = self.prefix_strengths[rules[splits]]
        return _with_long_stems(splits % max(len(words), 1), rests.take(splits), strengths)


def _with_long_stems(owners: Int64Array, stems: pa.Array, strengths: Float64Array) -> Derivations:
    kept = pc.utf8_length(stems).to_numpy() >= _FOR_KEEPING.shortest_stem
    return Derivations(owners[kept], stems.filter(kept), strengths[kept])
