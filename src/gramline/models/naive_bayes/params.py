"""What naive Bayes can be asked for."""

from typing import Annotated, Literal

from gramline.core.settings import Settings, about
from gramline.models.text.bags import DocumentParams


class NaiveBayesParams(DocumentParams, frozen=True, kw_only=True):
    order: Annotated[
        Annotated[int, about("", ge=1, le=8)] | Literal["auto"],
        about("Longest n-gram of tokens. auto is 4 with the char tokenizer, and otherwise 1."),
    ] = "auto"
    form: Annotated[
        Literal["auto", "multinomial", "complement"],
        about("Whether a label is modelled by its own rows, or against those of all the others."),
    ] = "auto"
    weighting: Annotated[
        Literal["auto", "counts", "tfidf"],
        about("tfidf plays down repeats, common n-grams and long rows."),
    ] = "auto"
    smoothing: Annotated[
        Annotated[float, about("", ge=1e-10, le=1e6)] | Literal["auto"],
        about("What is added to every n-gram's weight under every label."),
    ] = "auto"
    calibrate: Annotated[
        bool, about("Fit probabilities to held-out rows. Raw ones are far too confident.")
    ] = True
    max_features: Annotated[
        int, about("Keep this many n-grams, those in most rows.", ge=1, le=100_000_000)
    ] = 500_000

    @property
    def longest(self) -> int:
        if self.order != "auto":
            return self.order
        return 4 if self.tokenizer == "char" else 1

    def lossy(self) -> dict[str, bool]:
        """Accuracy can be compared whatever the normaliser hides."""
        return {}


class NaiveBayesOptions(Settings, frozen=True, kw_only=True):
    explain: Annotated[
        int, about("Add `evidence`: this many n-grams that most favour the prediction.", ge=0)
    ] = 0
    probabilities: Annotated[bool, about("Add `probabilities`: that of every label.")] = False
