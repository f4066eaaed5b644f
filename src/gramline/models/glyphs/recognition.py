"""Analysis by synthesis: propose from features, draw the proposals, and weigh them."""

from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Array, Arrays, BoolArray, Float64Array, Int64Array
from gramline.models.common.fields import concatenated, selected
from gramline.models.glyphs import synthesis
from gramline.models.glyphs.features import POSES, Templates, count_edges, find_features
from gramline.models.glyphs.framing import Crops, bounds_of, centres_and_spans
from gramline.models.glyphs.poses import CANVAS, GLYPH, upright
from gramline.models.glyphs.synthesis import COLUMNS, ROWS, Fits, Observed, Prices, Repertoire
from gramline.models.glyphs.voting import OFFSETS, LogPriors, Votes, vote

NONE = "none of these"


class Explanation(NamedTuple):
    """One way to explain an image."""

    prices: Prices
    fee: float  # What any fit pays, in nats.
    votes: float  # Nats behind the leader, past which no style is proposed.
    lag: float  # Nats behind the best, past which a fit is dropped after its first step.
    patience: float  # A crop is given up if its best fit costs 1 + this times a plausible cost.


# These constants were tuned on subsets of the training sets, with occlusions drawn at random.
WHOLE = Explanation(
    Prices(error=11.0, stray=60.0, missing=60.0, patch=np.inf, patch_pixel=0.0, elsewhere=0.0),
    fee=0.0,
    votes=20.0,
    lag=75.0,
    patience=3.0,
)
DAMAGED = Explanation(  # By strokes, or by a patch that is no plain cover.
    Prices(error=11.0, stray=1.25, missing=2.4, patch=7.0, patch_pixel=0.02, elsewhere=18.0),
    fee=25.0,
    votes=55.0,
    lag=38.0,
    patience=np.inf,
)
COVERED_VOTES = 55.0  # Features say less about a covered glyph, so more styles are proposed.
STEPS = 6
NARROWING = 0.6  # What each step does to the lag and the patience.
RIVAL_LAG = 7.0  # Rivals may lag by this much more, and the leading concept's by half as much.
SETTLED = 0.5  # A step that saves fewer nats is the last.
UNKNOWN = 60.0  # An unknown glyph costs this, plus the model's price for each edge.
# A whole glyph's cost is plausible up to this, plus this share of the price for each edge.
PLAUSIBLE, PLAUSIBLE_EDGE = 48.0, 0.5
STRAY = 0.76  # About what a pixel of stray ink costs a damaged glyph.
VISIBLE = 0.3  # The least ink, or error, at which a pixel counts.
SIMILAR_SCALE = 0.35  # A frame is like those of training if it scales a glyph by 1 ± this.
ELSEWHERE = 0.003  # The prior of lying in an image otherwise than training's glyphs did.
PRIOR_VOTES = 13.0  # Votes overstate the evidence, so the prior on poses counts this many times.
UNFAMILIAR_SHARE = 0.2  # Of that weight, which the prior on shifts has in any frame.
MOST_POSE_COST = 4  # In nats before that weight, so that strong votes can overrule the prior.
SHIFT_VARIANCE, SCALE_VARIANCE = 1, 0.005  # Added for the steps between shifts, and between scales.
TEMPERATURE = 4.0  # Neighbouring pixels err together, so their costs overstate it as well.
# Nats below an unknown glyph's cost: at which a damaged fit is good enough, and is beyond doubt.
ENOUGH_LEAD, SURE_LEAD = 4 * TEMPERATURE, 6 * TEMPERATURE
# The most stray points that count as strokes: for each outside the glyph, and for each of its own.
STROKE_PER_OUTSIDE, STROKE_PER_INKED = 30, 0.6
OVERLOOKED = 1e-3  # The chance that the right concept was not proposed.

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


class Analysis(NamedTuple):
    """What was found in each crop."""

    crops: Crops
    features: BoolArray
    edges: Int64Array  # How many each crop has.
    fits: Fits  # By crop, and then from the best on.
    concepts: Int64Array  # Of each fit.
    best_fits: Int64Array  # Each crop's best fit.
    unexplained: Float64Array  # Each crop's cost as a glyph of no known concept.

    @property
    def costs(self) -> Float64Array:
        return self.fits.costs[self.best_fits]

    def best_crops(self, images: int) -> Int64Array:
        """For each image, the crop that is best explained, or -1 if it has none."""
        order, best = np.argsort(self.unexplained - self.costs, kind="stable"), np.full(images, -1)
        best[self.crops.owners[order]] = order
        return best

    def posteriors(self, concepts: int, strictness: float) -> Float64Array:
        """For each crop, the probability of each concept, and then of none of them."""
        unknown = self.unexplained / strictness if strictness else self.unexplained + np.inf
        least, owners = np.minimum(self.costs, unknown), self.fits.crops
        weights = np.zeros((len(least), concepts + 1))
        shares = np.exp((least[owners] - self.fits.costs) / TEMPERATURE)
        np.add.at(weights, (owners, self.concepts), shares)
        weights[:, -1] = np.exp((least - unknown) / TEMPERATURE)
        weights *= (1 - OVERLOOKED) / weights.sum(axis=1, keepdims=True)
        weights[:, :-1] += OVERLOOKED / concepts
        return weights


class Answers(NamedTuple):
    """The answer for each image."""

    posteriors: Float64Array  # Of each concept, and then of none of them.
    present: BoolArray  # Whether it could be read.
    analysis: Analysis
    crops: Int64Array  # Its best crop in `analysis`, or -1 if it is blank.


class Recognizer:
    def __init__(self, arrays: Arrays, edge_price: float) -> None:
        self._edge_price, self._concepts = edge_price, arrays["concepts"]
        self._templates = Templates(arrays["present"], arrays["absent"])
        means, spreads = (
            np.stack(np.broadcast_arrays(anywhere, arrays[name][self._concepts]), axis=1)
            for anywhere, name in zip(ANY_POSE, ("pose_means", "pose_spreads"), strict=True)
        )
        weights = np.outer(arrays["shares"], [ELSEWHERE, 1 - ELSEWHERE])
        self.repertoire = Repertoire.of(arrays["styles"], means, spreads, weights)
        self._usual_pose = arrays["pose_means"].mean(axis=0)
        within_concepts = np.diagonal(arrays["pose_spreads"].mean(axis=0))
        self._pose_variances = arrays["pose_means"].var(axis=0) + within_concepts

    def analyze(self, crops: Crops, most: int) -> Analysis:
        features = find_features(crops.canvases, crops.covers)
        edges = count_edges(features)
        priors, familiar = self._log_priors(crops.frames)
        observed = Observed.of(crops, familiar)
        votes = vote(features, self._templates, self._concepts, priors, most)
        unexplained = UNKNOWN + self._edge_price * edges
        plausible = PLAUSIBLE + PLAUSIBLE_EDGE * self._edge_price * edges
        # Only where no whole glyph is plausible are the proposals fitted again as damaged ones.
        whole = self._fit(WHOLE, observed, votes, np.ones(len(edges), np.bool_), plausible)
        implausible = _least_costs(whole, len(edges)) > plausible
        damaged = self._fit(DAMAGED, observed, votes, implausible, unexplained - ENOUGH_LEAD)
        fits = concatenated([whole, damaged])
        fits = selected(fits, np.lexsort((fits.costs, fits.crops)))
        best_fits = np.searchsorted(fits.crops, np.arange(len(edges)))
        doubtful = implausible & (fits.costs[best_fits] > unexplained - SURE_LEAD)
        unexplained[doubtful] += self._stroke_costs(observed, selected(fits, best_fits[doubtful]))
        concepts = self._concepts[fits.styles]
        return Analysis(crops, features, edges, fits, concepts, best_fits, unexplained)

    def _log_priors(self, frames: Float64Array) -> tuple[LogPriors, BoolArray]:
        """Where a glyph is expected and how large, and whether its frame is like training's."""
        sides, variances = frames[:, 2:], self._pose_variances
        places, scales = frames[:, :2] + sides * self._usual_pose[:2], sides * self._usual_pose[-1]
        familiar = np.abs(places).max(axis=1) <= OFFSETS.max()
        familiar &= np.abs(scales[:, 0] - 1) < SIMILAR_SCALE
        shift_costs = (OFFSETS[:, 0] - places[:, :1]) ** 2 + (OFFSETS[:, 1] - places[:, 1:]) ** 2
        shift_costs /= 2 * (variances[:2].mean() * sides**2 + SHIFT_VARIANCE)
        scale_costs = (POSES[:, -1] - scales) ** 2
        scale_costs /= 2 * (variances[-1] * sides**2 + SCALE_VARIANCE)
        weight = PRIOR_VOTES * familiar[:, None]
        shift_weight = np.maximum(weight, UNFAMILIAR_SHARE * PRIOR_VOTES)
        priors = LogPriors(
            shifts=-shift_weight * np.minimum(shift_costs, MOST_POSE_COST),
            poses=-weight * np.minimum(scale_costs, MOST_POSE_COST),
        )
        return priors, familiar

    def _fit(
        self,
        explanation: Explanation,
        observed: Observed,
        votes: Votes,
        wanted: BoolArray,
        plausible: Float64Array,
    ) -> Fits:
        """Every proposal takes a step, and those that stay close to the best take more.

        Work on a crop ends once one concept is left and its cost is `plausible`.
        """
        margins = np.where(observed.shown.all(axis=1), explanation.votes, COVERED_VOTES)
        listed = wanted[:, None] & (votes.odds >= votes.odds[:, :1] - margins[:, None])
        crops, styles = listed.nonzero()[0].copy(), votes.styles[listed]
        fits = Fits.of(crops, styles, votes.odds[listed], votes.poses[listed], self.repertoire)
        concepts, leaders = self._concepts[styles], np.zeros(len(wanted), np.int64)
        active = np.argsort(styles, kind="stable")  # A style then stays in the processor's cache.
        for step in range(STEPS):
            synthesis.refine(fits, active, observed, self.repertoire, explanation.prices)
            fits.costs[active] += explanation.fee
            least, narrowing = _least_costs(fits, len(wanted)), NARROWING**step
            lags = fits.costs - least[crops]
            leaders[crops[lags == 0]] = concepts[lags == 0]
            rival, lag = concepts != leaders[crops], explanation.lag * narrowing
            close = lags <= np.where(rival, lag + RIVAL_LAG, lag / 2)
            contested = np.bincount(crops, rival & close, len(wanted)) > 0
            hopeful = least < (1 + explanation.patience * narrowing) * plausible
            unsettled = hopeful & (contested | (least > plausible))
            active = active[(close & (fits.gains > SETTLED) & unsettled[crops])[active]]
        return fits

    def _stroke_costs(self, observed: Observed, fits: Fits) -> Array:
        """The cost of strokes across the glyph, which an unknown glyph would have to pay as well.

        Stray ink that stays within the glyph's square more likely belongs to another glyph. So
        does ink that outweighs the glyph, or that comes with missing ink, since strokes erase none.
        """
        drawings, points = fits.drawings(self.repertoire), ROWS * CANVAS + COLUMNS
        centres, spans = centres_and_spans(bounds_of(drawings > VISIBLE))
        drawings = drawings.reshape(-1, CANVAS**2)[:, points]
        shown = observed.shown[fits.crops] & ~fits.patched().reshape(-1, CANVAS**2)[:, points]
        errors = (observed.values[fits.crops] - drawings) * shown
        radii = np.maximum(spans, GLYPH)[:, None, None] / 2 + 1
        beyond = np.abs(np.arange(CANVAS) + 0.5 - centres[:, :, None]) > radii
        stray, outside = errors > VISIBLE, beyond[:, 0, ROWS] | beyond[:, 1, COLUMNS]
        caps = [
            stray.sum(1),
            STROKE_PER_OUTSIDE * (stray & outside).sum(1),
            STROKE_PER_INKED * (drawings > VISIBLE).sum(1),
        ]
        pixels = 2 * (np.minimum.reduce(caps) - (errors < -VISIBLE).sum(1))  # Two for each point.
        return np.asarray(STRAY * np.maximum(pixels, 0))


def _least_costs(fits: Fits, crops: int) -> Float64Array:
    least = np.full(crops, np.inf)
    np.minimum.at(least, fits.crops, fits.costs)
    return least
