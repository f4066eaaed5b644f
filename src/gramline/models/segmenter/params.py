"""What a segmenter can be asked for."""

from typing import Annotated, Literal

from gramline.core.settings import Settings, about, file_about
from gramline.models.contract import Params


class SegmenterParams(Params, frozen=True, kw_only=True):
    dictionary: Annotated[
        str | None,
        file_about(
            "Lines of `word [count] [tag]`. A word with no count is always kept whole, one with a "
            "count is favoured, and one with the count 0 is always cut."
        ),
    ] = None
    order: Annotated[
        int, about("Longest n-gram of words. Above 2, the search is slower.", ge=1, le=5)
    ] = 2
    epochs: Annotated[int, about("Passes of the character model over the text.", ge=1)] = 10
    source: Annotated[
        Literal["auto", "text", "list"],
        about("Whether the input is spaced text, or a list of words with counts."),
    ] = "auto"


class SegmenterOptions(Settings, frozen=True, kw_only=True):
    offsets: Annotated[
        bool, about("Add `starts` and `ends`: each word's place in the text, in characters.")
    ] = False
    nbest: Annotated[
        int, about("Add `nbest`: this many segmentations, with probabilities.", ge=0, le=1000)
    ] = 0
