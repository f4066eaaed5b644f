"""Analysis by synthesis for one image: propose from features, draw the proposals, weigh them."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Arrays, BoolArray, Float64Array
from gramline.models.glyphs.features import REACH, Ballot, count_edges, find_features, vote
from gramline.models.glyphs.poses import CANVAS, GLYPH, upright
from gramline.models.glyphs.synthesis import PosePriors, Prices, Sketch, refine, soften
from gramline.models.glyphs.views import Box, View

NONE = "none of these"

# These constants were tuned on parts of the training sets, with occlusions drawn at random.
WHOLE = Prices(error=11.0, cap=60.0, patch=np.inf, patch_pixel=0.0)  # But for any plain cover.
MARRED = Prices(error=11.0, cap=1.8, patch=10.0, patch_pixel=0.02)  # By strokes or a patch.
MARRING = 26.0  # The price of being marred.
SUSPECT, SUSPECT_EDGE = 50.0, 0.35  # A whole glyph that costs more, in all and by edge, may be.
WHOLE_VOTES, MARRED_VOTES = 25.0, 50.0  # Nats behind the leader, past which none is proposed,
COST_BEHIND = 25.0  # and past which a first sketch is not worked on.
FIRST_STEPS, LATER_STEPS = 3, 3
STYLES_A_CONCEPT = 3
ELSEWHERE = 0.003  # The prior of lying in an image otherwise than training's glyphs did.
TEMPERATURE = 4.0  # Neighbouring pixels err together, so their costs overstate the evidence.
OVERLOOKED = 1e-3  # The chance that the right concept was not proposed.
UNKNOWN = 60.0  # An unknown glyph costs this, and some more for each edge.
STRAY = 1.1  # About what a pixel of stray ink costs a marred glyph.

# Any glyph may lie anywhere near the ink's centre. The rows are independent ways to move: across,
# down, in size, in aspect, in slant and in rotation.
_MOVES = np.array(
    [
        [3, 0, 0, 0, 0, 0],
        [0, 3, 0, 0, 0, 0],
        [0, 0, 0.2, 0, 0, 0.2],
        [0, 0, 0.07, 0, 0, -0.07],
        [0, 0, 0, 0.2, 0, 0],
        [0, 0, 0, 0.08, -0.08, 0],
    ]
)
ANY_POSE = upright(1.07), _MOVES.T @ _MOVES
_SHIFTS = 2.0 * np.mgrid[-REACH : REACH + 1, -REACH : REACH + 1][::-1].reshape(2, -1).T

Candidate = tuple[int, float, Float64Array]  # A style, its votes and their pose.


class Proposal(NamedTuple):
    concept: int
    style: int
    votes: float  # Log odds from the features alone.
    start: Float64Array  # The pose that they voted for.
    sketch: Sketch
    cost: float  # -ln p(pixels, style), but for a constant.


class Reading(NamedTuple):
    view: View
    features: BoolArray
    proposals: list[Proposal]
    unexplained: float  # The cost of the pixels as marks of no known concept.

    @property
    def edge_cost(self) -> float:
        """What the best proposal pays for each edge, beyond what any pays for its pose."""
        return (self.proposals[0].cost - 30) / max(count_edges(self.features), 1)

    @property
    def margin(self) -> float:
        return self.unexplained - self.proposals[0].cost

    def leaders(self) -> list[Proposal]:
        """Each concept's best proposal, the best first."""
        best = {own.concept: own for own in reversed(self.proposals)}
        return sorted(best.values(), key=lambda own: own.cost)

    def posterior(self, concepts: int, strictness: float) -> Float64Array:
        """For each concept, and then for none of them."""
        unknown = self.unexplained / strictness if strictness else np.inf
        owners = [*(own.concept for own in self.proposals), concepts]
        costs = [*(own.cost for own in self.proposals), unknown]
        weights = np.bincount(owners, np.exp((min(costs) - np.array(costs)) / TEMPERATURE))
        posterior = (1 - OVERLOOKED) * weights / weights.sum()
        posterior[:-1] += OVERLOOKED / concepts
        return np.asarray(posterior)


class Judgement(NamedTuple):
    posterior: Float64Array  # For each concept, and then for none of them.
    reading: Reading | None  # A blank image has none.

    @property
    def answer(self) -> int:
        return int(self.posterior.argmax())


class Reader:
    def __init__(self, arrays: Arrays, edge_price: float) -> None:
        self._edge_price = edge_price
        self._styles, self._concepts = arrays["styles"], arrays["concepts"]
        self._costs = -np.log(arrays["shares"])
        self._ballot = Ballot(arrays["present"], arrays["absent"])
        count = len(arrays["pose_means"])
        # Each concept has two priors: any pose, and the poses that it had in training's images.
        self._means = np.stack([np.tile(ANY_POSE[0], (count, 1)), arrays["pose_means"]], axis=1)
        spreads = np.stack([np.tile(ANY_POSE[1], (count, 1, 1)), arrays["pose_spreads"]], axis=1)
        self._precisions = np.linalg.inv(spreads)
        self._prior_costs = np.linalg.slogdet(spreads)[1] / 2 - np.log([ELSEWHERE, 1 - ELSEWHERE])
        places = arrays["pose_means"][:, :2]
        self._centre = places.mean(axis=0)
        self._scatter = places.var(axis=0).mean() + spreads[:, 1, 0, 0].mean()

    def read(self, view: View, most: int) -> Reading:
        features = find_features(view.canvas, view.cover)
        votes, poses = vote(features, self._ballot, self._shift_bonuses(view))
        edges, sharp = count_edges(features), view.canvas
        view = view._replace(canvas=np.empty_like(sharp))
        soften(sharp, view.cover, view.canvas)
        shortlist = self._shortlist(votes, poses, most, WHOLE_VOTES)
        proposals = self._attempt(view, shortlist, WHOLE, 0)
        if min(own.cost for own in proposals) > SUSPECT + SUSPECT_EDGE * edges:
            shortlist = self._shortlist(votes, poses, most, MARRED_VOTES)
            proposals += self._attempt(view, shortlist, MARRED, MARRING)
        proposals.sort(key=lambda own: own.cost)
        unexplained = UNKNOWN + self._edge_price * edges + _crossings(view, proposals[0].sketch)
        return Reading(view, features, proposals, unexplained)

    def _attempt(
        self, view: View, shortlist: list[Candidate], prices: Prices, fee: float
    ) -> list[Proposal]:
        """A few steps for every proposal, and a few more for those that stay close to the best."""

        def cost(style: int, sketch: Sketch, steps: int) -> float:
            concept = self._concepts[style]
            priors = self._means[concept], self._precisions[concept], self._prior_costs[concept]
            seen, images = (view.canvas, view.cover, view.frame), self._styles[style]
            found = refine(*seen, images, PosePriors(*priors), prices, steps, sketch)
            return float(fee + self._costs[style] + found)

        proposals = []
        for style, votes, pose in shortlist:
            sketch = Sketch.at(pose, self._styles.shape[1] - 1)
            first = cost(style, sketch, FIRST_STEPS)
            proposals.append(
                Proposal(int(self._concepts[style]), style, votes, pose, sketch, first)
            )
        bar = min(own.cost for own in proposals) + COST_BEHIND
        return [
            own._replace(cost=cost(own.style, own.sketch, LATER_STEPS)) if own.cost <= bar else own
            for own in proposals
        ]

    def _shift_bonuses(self, view: View) -> Float64Array:
        offsets = _SHIFTS - view.frame[:2] - view.frame[2] * self._centre
        usual = (offsets**2).sum(axis=1) / (2 * self._scatter * view.frame[2] ** 2 + 2)
        return np.asarray(-3 * np.minimum(usual, 4))

    def _shortlist(
        self, votes: Float64Array, poses: Float64Array, most: int, behind: float
    ) -> list[Candidate]:
        """The leading styles, of which no concept takes many."""
        order = np.argsort(-votes, kind="stable")[: 8 * most]
        chosen: list[Candidate] = []
        taken: Counter[int] = Counter()
        for style in order[votes[order] >= votes[order[0]] - behind].tolist():
            taken[self._concepts[style]] += 1
            if taken[self._concepts[style]] <= STYLES_A_CONCEPT:
                chosen.append((style, votes[style], poses[style]))
        return chosen[:most]


def _crossings(view: View, sketch: Sketch) -> float:
    """The cost of strokes across the glyph, which an unknown glyph would have to pay as well.

    Stray ink that stays within the glyph's own square is more likely a part of another glyph. So
    is stray ink that outweighs the glyph, or that comes with missing ink: strokes remove none.
    """
    errors = (view.canvas - sketch.drawing.clip(0, 1)) * (sketch.trust > 0)
    stray = errors > 0.3
    if not stray.any() or not (inked := sketch.drawing > 0.3).any():
        return 0.0
    box, places = Box.around(inked), np.arange(CANVAS) + 0.5
    reach = max(box.span, GLYPH) / 2 + 1
    outside = (np.abs(places - box.y) > reach)[:, None] | (np.abs(places - box.x) > reach)
    pixels = min(stray.sum(), 30 * stray[outside].sum(), 0.6 * inked.sum())
    return float(STRAY * max(pixels - (errors < -0.3).sum(), 0))
