"""The parameters of the `ngram` kind."""

from typing import Annotated, Any, ClassVar

from gramline.core.errors import InputError
from gramline.core.limits import parse_size
from gramline.core.settings import about, file_about
from gramline.models.common.language.trie import MOST_ORDER
from gramline.models.text.tokenizer import TextParams

LIMITS = ("max_size", "max_ngrams", "vocabulary", "max_words")  # They need no counts.


class NgramParams(TextParams, frozen=True, kw_only=True):
    order: Annotated[int, about("The length of the longest n-gram.", ge=1, le=MOST_ORDER)] = 5
    prune: Annotated[
        tuple[int, ...],
        about(
            "For each order, drop n-grams seen this often or less, such as 0,0,1. The last number "
            "also holds for higher orders."
        ),
    ] = ()
    max_size: Annotated[
        str | int | None,
        about("Prune until the saved model takes no more than this, such as 50MB."),
    ] = None
    max_ngrams: Annotated[
        int, about("Prune until no more n-grams than this are left. 0 keeps all.", ge=0)
    ] = 0
    vocabulary: Annotated[
        str | None,
        file_about("A file of the model's words, seen or not. N-grams with any other are dropped."),
    ] = None
    max_words: Annotated[
        int, about("Keep only this many of the commonest words. 0 keeps all.", ge=0)
    ] = 0
    vocabulary_padding: Annotated[
        int,
        about(
            "Treat the vocabulary as having at least this many words, so that the unknown word "
            "costs the same in several models.",
            ge=0,
            le=10**12,
        ),
    ] = 0
    interpolate_unigrams: Annotated[
        bool, about("Share the unigrams' freed mass among all words. If not, <unk> gets it all.")
    ] = True
    sentence_marks: Annotated[
        bool, about("Learn how lines start and end. If not, <s> and </s> play no part.")
    ] = True
    quantize: Annotated[
        int,
        about(
            "Save the compact form, with this many bits (4 to 16) for each probability. 0 is off."
        ),
    ] = 0
    suggestions: Annotated[
        int,
        about("Also evaluate autocomplete, with this many suggestions. 0 is off.", ge=0, le=100),
    ] = 0

    added_later: ClassVar[tuple[str, ...]] = (
        *TextParams.added_later,
        "max_ngrams",
        "sentence_marks",
    )

    def lossy(self) -> dict[str, Any]:
        return super().lossy() | ({} if self.sentence_marks else {"sentence_marks": True})

    def check(self) -> None:
        """Refuses values that do not fit together."""
        prune = ",".join(map(str, self.prune))
        if len(self.prune) > self.order:
            raise InputError(
                f"prune is {prune}, but order {self.order} takes at most as many numbers."
            )
        if [0, *self.prune] != sorted([0, *self.prune]):
            raise InputError(
                f"prune is {prune}, but its numbers must start from 0 or more and never fall, "
                "since a longer n-gram needs the shorter ones. Write it like 0,0,1."
            )
        if self.quantize and not 4 <= self.quantize <= 16:
            raise InputError(f"quantize is {self.quantize}, but must be 0, or from 4 to 16.")
        if self.max_size is not None:
            parse_size(self.max_size)

    def has_limits(self) -> bool:
        return self.max_size is not None or any(getattr(self, name) for name in LIMITS)

    def prunes(self) -> bool:
        return any(self.prune) or self.has_limits() or not self.sentence_marks

    def changes_to_source(self) -> dict[str, Any]:
        """The values that were set, which must all be ones that a finished model can take."""
        default = NgramParams()
        values = self.to_dict()
        changes = {
            name: value
            for name, value in values.items()
            if getattr(self, name) != getattr(default, name)
        }
        allowed = (*LIMITS, "quantize", "suggestions")
        if refused := sorted(set(changes) - {*TextParams.describe(), *allowed}):
            raise InputError(
                f"A source model has no counts left, so {', '.join(refused)} cannot be set. Set "
                f"only {', '.join(allowed)} or the tokeniser."
            )
        return changes
