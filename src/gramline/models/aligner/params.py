"""What can be chosen in training an aligner, and in applying one."""

from typing import Annotated, Literal

from gramline.core.settings import Settings, about
from gramline.models.aligner.links import Method
from gramline.models.text.tokenizer import TextParams


class AlignerParams(TextParams, frozen=True, kw_only=True):
    model: Annotated[
        Literal["hmm", "ibm2", "ibm1"],
        about("What a link's position depends on: the last link, the diagonal, or nothing."),
    ] = "hmm"
    iterations: Annotated[
        int,
        about("Passes over the corpus. 0 is 2 to 4: fewer for a larger one.", ge=0, le=1000),
    ] = 0
    discount: Annotated[
        float, about("The count that each pair of words frees to its stems.", ge=0, le=10)
    ] = 1.0
    null_probability: Annotated[
        float, about("The prior probability that a word has no link.", ge=0.001, le=0.9)
    ] = 0.05


class AlignerOptions(Settings, frozen=True, kw_only=True):
    symmetrize: Annotated[
        Method,
        about(
            "How links are chosen. forward gives each target word at most one, and reverse each "
            "source word. agreement, the most accurate, goes by both directions' posteriors."
        ),
    ] = "agreement"
    threshold: Annotated[
        float, about("The least posterior of a link under agreement.", gt=0, lt=1)
    ] = 0.5
    positions: Annotated[
        Literal["auto", "words", "tokens"],
        about(
            "What links count: space-separated words, or the model's tokens, which are then added "
            "as columns. auto is words, unless a side was trained on text without spaces."
        ),
    ] = "auto"
    posteriors: Annotated[bool, about("Add `posteriors`, with one for each link.")] = False
    likelihood: Annotated[
        bool, about("Add log10 P(source | target) and its reverse, summed over all alignments.")
    ] = False
    picture: Annotated[bool, about("Add `picture`, a drawing of the links in text.")] = False
    clean: Annotated[
        bool,
        about("Add `length_ratio`, `copy`, `partial_odds`, `keep`, and a dropped pair's `reason`."),
    ] = False
    false_accepts: Annotated[
        float, about("With clean, the share of mismatched pairs that may pass.", ge=0, le=1)
    ] = 0.01
    max_length_ratio: Annotated[
        float, about("With clean, how many times longer than usual a side may be.", gt=1)
    ] = 2.5
    max_partial_odds: Annotated[
        float, about("With clean, the highest odds that a side is cut off or added to.", gt=0)
    ] = 8.0
    check_language: Annotated[
        bool, about("With clean, drop pairs that have a side in an unusual language.")
    ] = True
