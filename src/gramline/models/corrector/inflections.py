"""Forms that the corpus lacks, guessed from those that it has.

If most words in -tor also occur in -tors, then `incinerators` is probably a word too. It should be
neither changed to `incinerator` nor missed as a correction. Nothing here is tied to one language.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Float64Array

_MOST_STEMS = 40_000
_ENDING_LENGTH = 3  # Stems that end in the same letters are taken to inflect alike.
_SHORTEST_STEM, _LONGEST_SUFFIX = 5, 4
_LEAST_EXAMPLES, _LEAST_SHARE = 10, 0.15  # The stems that a rule must hold for.


def guess_forms(words: pa.Array) -> tuple[pa.Array, Float64Array]:
    """New forms of the first words, each with the share of like words that have such a form."""
    substring = pc.utf8_slice_codeunits
    long_words = words.filter(pc.greater_equal(pc.utf8_length(words), _SHORTEST_STEM))[:_MOST_STEMS]
    endings = substring(long_words, -_ENDING_LENGTH)
    # A suffix either follows the whole stem or takes the place of its last letter.
    stems = pa.concat_tables(
        pa.table({"base": base, "ending": endings, "cut": np.full(len(long_words), cut)})
        for cut, base in enumerate([long_words, substring(long_words, 0, -1)])
    )
    splits = pa.concat_tables(
        pa.table({"base": substring(words, 0, -length), "suffix": substring(words, -length)})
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
    rules = rules.filter((examples >= _LEAST_EXAMPLES) & (shares >= _LEAST_SHARE))
    matches = stems.join(rules, ["ending", "cut"], join_type="inner", use_threads=False)
    forms = pc.binary_join_element_wise(matches["base"], matches["suffix"], "")
    new = pa.table({"form": forms, "share": matches["share"]})
    new = new.filter(pc.invert(pc.is_in(forms, words)))
    new = new.sort_by([("share", "descending"), ("form", "ascending")])
    return new["form"].combine_chunks(), new["share"].to_numpy()
