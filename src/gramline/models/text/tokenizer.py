"""A model's normaliser and tokeniser, which are saved with it."""

import json
import re
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, Protocol, TypeVar, runtime_checkable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from gramline.core.arrays import string_bytes
from gramline.core.errors import InputError
from gramline.core.settings import about, file_about
from gramline.models.contract import Model, Params, State, Uses
from gramline.models.saved import fingerprint
from gramline.models.text import ccnet, pieces
from gramline.models.text.characters import character_table, flag_unstable_rows
from gramline.models.text.tokens import Tokens, split

SPACE_MARK = "▁"
_PIECES_PER_WORD = 5  # Roughly, for estimates of memory.
_PIECE_BYTES = re.compile("(?:<0x[0-9A-F]{2}>)+")
_CJK = "\u2e80-\u9fff\uff00-\uffef"
_NEEDLESS_SPACE = re.compile(rf" (?=[,.;:!?%)\]])|(?<=[(\[]) |(?<=[{_CJK}]) (?=[{_CJK}])")


class TextParams(Params, frozen=True, kw_only=True):
    """The parameters of every kind that reads words."""

    tokenizer: Annotated[
        Literal["word", "whitespace", "char", "sentencepiece"],
        about("How text is cut into tokens. whitespace takes it as already tokenised."),
    ] = "word"
    lowercase: Annotated[bool, about("Turn text into lower case.")] = False
    unicode: Annotated[
        Literal["auto", "none", "NFC", "NFD", "NFKC", "NFKD"],
        about("Unicode normal form. auto is NFC, or none with the whitespace tokenizer."),
    ] = "auto"
    fold_digits: Annotated[bool, about("Turn every digit into 0.")] = False
    normalizer: Annotated[
        Literal["none", "ccnet"],
        about(
            "ccnet prepares text as CCNet does for its published models, before the other steps."
        ),
    ] = "none"
    pieces: Annotated[int, about("Most pieces of a trained sentencepiece model.", ge=300)] = 8000
    sentencepiece_model: Annotated[
        str | None, file_about("A sentencepiece model to use, instead of training one.")
    ] = None

    # Fingerprints are made of `to_dict`. It leaves these out while they have their defaults, so
    # that the fingerprints of models from before they existed stay the same.
    added_later: ClassVar[tuple[str, ...]] = ("normalizer",)

    def to_dict(self) -> dict[str, Any]:
        values, settings = super().to_dict(), self.describe()
        unset = {name for name in self.added_later if values[name] == settings[name].default}
        return {name: value for name, value in values.items() if name not in unset}

    def text_settings(self) -> dict[str, Any]:
        """The values of the parameters that every kind that reads words has."""
        return {name: getattr(self, name) for name in TextParams.describe()}

    def tokens_per_word(self) -> int:
        return _PIECES_PER_WORD if self.tokenizer in ("char", "sentencepiece") else 1

    def lossy(self) -> dict[str, Any]:
        losses = {
            "lowercase": self.lowercase,
            "fold_digits": self.fold_digits,
            "unicode": self.unicode.startswith("NFK"),
        }
        return {"normalizer": True, **losses} if self.normalizer == "ccnet" else losses


@runtime_checkable
class Spacer(Protocol):
    """A model that can stand in for the tokeniser."""

    def spaced(self, texts: pa.Array) -> pa.Array:
        """Each text with spaces between its words, and its line breaks kept."""


class Tokenizer:
    """`state` holds what the tokeniser needs saved. Training adds the model's state to it."""

    def __init__(self, params: TextParams, state: State | None = None) -> None:
        self.params = params
        state = state or State()
        self._piece_model = state.arrays.get("sentencepiece")
        self._segmenter = state.parts.get("segmenter")

    @classmethod
    def fixed(cls, params: TextParams, uses: Uses) -> "Tokenizer | None":
        """The tokeniser, unless it has to be trained."""
        state = State()
        if segmenter := uses.get("segmenter"):
            if not isinstance(segmenter, Spacer):
                raise InputError(f"The model used as segmenter is of the kind {segmenter.kind}.")
            state.parts["segmenter"] = segmenter
        elif params.sentencepiece_model:
            state.arrays["sentencepiece"] = pieces.read(params.sentencepiece_model)
        elif params.tokenizer == "sentencepiece":
            return None
        return cls(params, state)

    @classmethod
    def fit(cls, params: TextParams, uses: Uses, texts: Iterable[pa.Array]) -> "Tokenizer":
        """`texts` is read only to train sentencepiece."""
        if tokenizer := cls.fixed(params, uses):
            return tokenizer
        trained = pieces.train(map(cls(params).normalize, texts), params.pieces, params.seed)
        return cls(params, State({"sentencepiece": trained}))

    @property
    def state(self) -> State:
        """What a saved model must hold to make this tokeniser again."""
        state = State()
        if self._piece_model is not None:
            state.arrays["sentencepiece"] = self._piece_model
        if self._segmenter is not None:
            state.parts["segmenter"] = self._segmenter
        return state

    @cached_property
    def fingerprint(self) -> str:
        """Equal for tokenisers that give the same tokens."""
        params = self.params
        model = b"" if self._piece_model is None else self._piece_model.tobytes()
        segmenter = self._segmenter and fingerprint(self._segmenter)
        settings = [params.tokenizer, params.lowercase, self._form, params.fold_digits, segmenter]
        if params.normalizer != "none":
            settings.append(params.normalizer)
        return xxhash.xxh3_64_hexdigest(json.dumps(settings).encode() + model)

    @property
    def _form(self) -> str:
        if self.params.unicode != "auto":
            return self.params.unicode
        is_prepared = self.params.tokenizer == "whitespace" or self.params.normalizer != "none"
        return "none" if is_prepared else "NFC"

    def normalize(self, texts: pa.Array) -> pa.Array:
        """The texts after the normaliser, before they are cut into tokens."""
        if self.params.normalizer == "ccnet":
            texts = ccnet.normalize(texts)
        if self._form == "NFC":
            texts = composed(texts)
        elif self._form != "none":
            texts = pc.utf8_normalize(texts, self._form)
        if self.params.lowercase:
            texts = pc.utf8_lower(texts)
        if self.params.fold_digits:
            texts = pc.replace_substring_regex(texts, r"\p{Nd}", "0")
        return texts

    def __call__(self, texts: pa.Array) -> Tokens:
        """The tokens of a `string` array. A null has none."""
        texts = self.normalize(texts)
        if isinstance(self._segmenter, Spacer):
            return split(self._segmenter.spaced(texts), "whitespace")
        if self._piece_model is not None:
            return split(pieces.spaced(self._processor, texts), "whitespace")
        if self.params.tokenizer == "char":
            texts = pc.replace_substring_regex(texts, r"(?m)^[\s\x00\v]+$", "")
            texts = pc.replace_substring(pc.replace_substring(texts, "\t", " "), " ", SPACE_MARK)
        return split(texts, self.params.tokenizer)

    @cached_property
    def shortcut(self) -> Callable[[str], bytes | None]:
        """A function that normalises one text without Arrow, for scoring a sentence at a time.

        It gives bytes that only need splitting, or None if the text needs the whole tokeniser. It
        raises TypeError for anything but a string.
        """
        params = self.params
        is_rewritten = params.fold_digits or params.normalizer != "none"
        if is_rewritten or not self.gives_words or self._segmenter is not None:
            return lambda text: None
        if params.lowercase:
            return lambda text: text.lower().encode() if str.isascii(text) else None
        if params.tokenizer == "whitespace" and self._form == "none":
            return str.encode
        return lambda text: text.encode() if str.isascii(text) else None

    def __reduce__(self) -> tuple[Any, ...]:
        return Tokenizer, (self.params, self.state)

    @property
    def gives_words(self) -> bool:
        """Whether tokens are words, and not characters or pieces."""
        whole = self._piece_model is None and self.params.tokenizer != "char"
        return whole or self._segmenter is not None

    def join(self, tokens: list[str]) -> str:
        """Text that a model writes. Only `whitespace` leaves it tokenised."""
        if not self.gives_words:
            text = "".join(tokens).replace(SPACE_MARK, " ")
            return _PIECE_BYTES.sub(_decode_bytes, text) if self._piece_model is not None else text
        text = " ".join(tokens)
        if self.params.tokenizer == "whitespace" and self._segmenter is None:
            return text
        return _NEEDLESS_SPACE.sub("", text)

    @cached_property
    def _processor(self) -> Any:
        return pieces.processor(self._piece_model)


def _decode_bytes(match: re.Match[str]) -> str:
    return bytes.fromhex(re.sub("<0x|>", "", match[0])).decode(errors="replace")


def composed(texts: pa.Array) -> pa.Array:
    """Texts in NFC. Normalising is slow and seldom changes a row, so it skips the safe ones."""
    data, offsets = string_bytes(texts)
    flagged = np.zeros(len(texts), np.bool_)
    flag_unstable_rows(data, offsets, character_table(data), flagged)
    if not flagged.any():
        return texts
    return pc.replace_with_mask(texts, flagged, pc.utf8_normalize(texts.filter(flagged), "NFC"))


T = TypeVar("T", bound=TextParams)


class TextModel(Model[T]):
    """A kind that reads words. Its `train` builds on `Tokenizer.fit(...).state`."""

    uses: ClassVar[dict[str, str]] = {"segmenter": "A segmenter, to use as the tokeniser."}

    @cached_property
    def tokenizer(self) -> Tokenizer:
        """The tokeniser and normaliser that were saved with the model."""
        return Tokenizer(self.params, self.state)
