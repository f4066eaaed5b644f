"""What can be asked of a glyph recogniser."""

from string import ascii_uppercase, digits
from typing import Annotated

from gramline.core.settings import Settings, about
from gramline.models.contract import Params


class GlyphParams(Params, frozen=True, kw_only=True):
    characters: Annotated[str, about("The characters to learn from font files.", min_length=1)] = (
        ascii_uppercase + digits
    )
    styles: Annotated[int, about("Most styles of one concept.", ge=1, le=64)] = 6
    components: Annotated[int, about("Ways in which each style can vary.", ge=1, le=64)] = 16
    examples: Annotated[
        int, about("Most images of one concept to learn from, drawn evenly from all.", ge=1)
    ] = 3000


class GlyphOptions(Settings, frozen=True, kw_only=True):
    proposals: Annotated[int, about("Most proposals to draw for one image.", ge=1, le=200)] = 12
    strictness: Annotated[
        float,
        about('How readily to answer "none of these", as a null `predicted`. 0 is never.', ge=0),
    ] = 1.0
    posterior: Annotated[
        bool, about("Add `posterior`: the likely labels with their probabilities.")
    ] = False
    reasoning: Annotated[
        bool, about("Add `reasoning`: a PNG of the features, proposals, syntheses and residuals.")
    ] = False
    reasoning_folder: Annotated[
        str | None, about("Save those pictures in this folder, and add `reasoning_file`.")
    ] = None
