"""What the report shows of a mixture, beyond what it shows of any language model."""

from gramline.core.pictures import Bars


def weights_bars(weights: dict[str, float]) -> Bars:
    return Bars(
        title="Weights",
        caption="How much of each prediction comes from each model.",
        labels=list(weights),
        values=list(weights.values()),
    )
