"""What a topic model can be asked for."""

from typing import Annotated

from gramline.core.settings import about
from gramline.models.text.bags import BagParams


class TopicsParams(BagParams, frozen=True, kw_only=True):
    topics: Annotated[int, about("How many topics to find.", ge=1, le=10_000)] = 20
    alpha: Annotated[
        float,
        about("Added to each topic's count in a document. Less gives fewer.", ge=1e-6, le=1e3),
    ] = 0.1
    eta: Annotated[
        float, about("Added to each word's count in a topic. Less gives fewer.", ge=1e-6, le=1e3)
    ] = 0.05
    iterations: Annotated[int, about("Most passes over all the documents.", ge=1)] = 200
    convergence: Annotated[
        float, about("Stop when a pass gains less than this many nats a token.", ge=0, le=1)
    ] = 1e-4
