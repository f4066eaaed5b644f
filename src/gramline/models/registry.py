"""The kinds of model, imported only when used. Other packages add to `gramline.kinds`."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from gramline.core.errors import unknown

if TYPE_CHECKING:
    from gramline.models.contract import Model

BUILT_IN = {
    "ngram": "gramline.models.ngram.model:Ngram",
    "mixture": "gramline.models.mixture.model:Mixture",
    "selector": "gramline.models.selector.model:Selector",
    "aligner": "gramline.models.aligner.model:Aligner",
    "translator": "gramline.models.translator.model:Translator",
    "segmenter": "gramline.models.segmenter.model:Segmenter",
    "corrector": "gramline.models.corrector.model:Corrector",
    "gaussian-mixture": "gramline.models.gaussian_mixture.model:GaussianMixture",
    "word-classes": "gramline.models.word_classes.model:WordClasses",
    "topics": "gramline.models.topics.model:Topics",
    "naive-bayes": "gramline.models.naive_bayes.model:NaiveBayes",
    "regression": "gramline.models.regression.model:Regression",
    "glyphs": "gramline.models.glyphs.model:Glyphs",
    "index": "gramline.models.index.model:Index",
}
# Not trained by name: it holds one model of another kind for each value of a column.
_GROUPED = {"grouped": "gramline.models.grouped:Grouped"}


def kinds() -> dict[str, str]:
    """The import path of each kind that can be trained."""
    from importlib.metadata import entry_points

    return BUILT_IN | {
        point.name: point.value
        for point in entry_points(group="gramline.kinds")
        if point.name not in BUILT_IN
    }


def kind_of(name: str) -> "type[Model[Any]]":
    path = (BUILT_IN | _GROUPED).get(name) or kinds().get(name)
    if path is None:
        raise unknown("kind of model", name, kinds())
    kind: type[Model[Any]] = resolve_name(path)
    return kind
