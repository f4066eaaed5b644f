"""Analysis by synthesis: propose from features, draw the proposals, and weigh them."""

from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Array, Arrays, BoolArray, Float64Array, Int64Array
from gramline.models.glyphs.features import POSES, Ballot, find_features
from gramline.models.glyphs.poses import CANVAS, GLYPH, upright
from gramline.models.glyphs.synthesis import (
    COLUMNS,
    ROWS,
    Prices,
    Repertoire,
    Seen,
    Sketches,
    refine,
)
from gramline.models.glyphs.views import Views, bounds_of, centres_and_spans
from gramline.models.glyphs.votes import OFFSETS, Bonuses, Votes, vote

NONE = "none of these"


class Account(NamedTuple):
    """One way to explain an image."""

    prices: Prices
    fee: float
    votes: float  # Nats behind the leader, past which no style is proposed.
    lag: float  # Nats behind the best, past which a sketch is left after its first step.
    patience: float  # All are left if the best then passes a plausible cost by this many times it.


# These constants were tuned on parts of the training sets, with occlusions drawn at random.
WHOLE = Account(
    Prices(error=11.0, stray=60.0, missing=60.0, patch=np.inf, patch_pixel=0.0, elsewhere=0.0),
    fee=0.0,
    votes=20.0,
    lag=75.0,
    patience=3.0,
)
MARRED = Account(  # By strokes, or by a patch that is no plain cover.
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
UNKNOWN = 60.0  # An unknown glyph costs this, and the model's price for each edge.
SUSPECT, SUSPECT_EDGE = 48.0, 0.5  # A whole one may be marred past this, and this share of that.
STRAY = 0.76  # About what a pixel of stray ink costs a marred glyph.
ELSEWHERE = 0.003  # The prior of lying in an image otherwise than training's glyphs did.
PRIOR_VOTES = 13.0  # Votes overstate the evidence, so the prior on poses counts this many times.
TEMPERATURE = 4.0  # Neighbouring pixels err together, so their costs overstate it as well.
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


class Readings(NamedTuple):
    views: Views
    features: BoolArray
    edges: Int64Array
    sketches: Sketches  # By view, and then from the best on.
    concepts: Int64Array  # Of each sketch.
    firsts: Int64Array  # Each view's best sketch.
    unexplained: Float64Array  # Each view's cost as marks of no known concept.

    @property
    def costs(self) -> Float64Array:
        return self.sketches.costs[self.firsts]

    def best_views(self, images: int) -> Int64Array:
        """For each image, the view that is best explained, or -1 if it has none."""
        order, best = np.argsort(self.unexplained - self.costs, kind="stable"), np.full(images, -1)
        best[self.views.owners[order]] = order
        return best

    def posteriors(self, concepts: int, strictness: float) -> Float64Array:
        """For each view: of each concept, and then of none of them."""
        unknown = self.unexplained / strictness if strictness else self.unexplained + np.inf
        least, owners = np.minimum(self.costs, unknown), self.sketches.views
        weights = np.zeros((len(least), concepts + 1))
        shares = np.exp((least[owners] - self.sketches.costs) / TEMPERATURE)
        np.add.at(weights, (owners, self.concepts), shares)
        weights[:, -1] = np.exp((least - unknown) / TEMPERATURE)
        weights *= (1 - OVERLOOKED) / weights.sum(axis=1, keepdims=True)
        weights[:, :-1] += OVERLOOKED / concepts
        return weights


class Judgements(NamedTuple):
    """For each image."""

    posteriors: Float64Array  # Of each concept, and then of none of them.
    present: BoolArray  # Whether it could be read.
    readings: Readings
    views: Int64Array  # Its view among those, or -1 if it is blank.


class Reader:
    def __init__(self, arrays: Arrays, edge_price: float) -> None:
        self._edge_price, self._concepts = edge_price, arrays["concepts"]
        self._ballot = Ballot(arrays["present"], arrays["absent"])
        means, spreads = (
            np.stack(np.broadcast_arrays(anywhere, arrays[name][self._concepts]), axis=1)
            for anywhere, name in zip(ANY_POSE, ("pose_means", "pose_spreads"), strict=True)
        )
        weights = np.outer(arrays["shares"], [ELSEWHERE, 1 - ELSEWHERE])
        self.repertoire = Repertoire.of(arrays["styles"], means, spreads, weights)
        self._usual, within = arrays["pose_means"].mean(axis=0), arrays["pose_spreads"].mean(axis=0)
        self._scatter = arrays["pose_means"].var(axis=0) + np.diagonal(within)

    def read(self, views: Views, most: int) -> Readings:
        features, (bonuses, familiar) = (
            find_features(views.canvases, views.covers),
            self._placing(views.frames),
        )
        seen = Seen.of(views, familiar)
        votes, edges = vote(features, self._ballot, self._concepts, bonuses, most)
        unexplained = UNKNOWN + self._edge_price * edges
        plausible = SUSPECT + SUSPECT_EDGE * self._edge_price * edges
        whole = self._attempt(WHOLE, seen, votes, np.ones(len(edges), np.bool_), plausible)
        suspect = _least(whole, len(edges)) > plausible
        marred = self._attempt(MARRED, seen, votes, suspect, unexplained - 4 * TEMPERATURE)
        sketches = Sketches._make(np.r_[pair] for pair in zip(whole, marred, strict=True))
        sketches = sketches.take(np.lexsort((sketches.costs, sketches.views)))
        firsts = np.searchsorted(sketches.views, np.arange(len(edges)))
        doubtful = suspect & (sketches.costs[firsts] > unexplained - 6 * TEMPERATURE)
        unexplained[doubtful] += self._crossings(seen, sketches.take(firsts[doubtful]))
        concepts = self._concepts[sketches.styles]
        return Readings(views, features, edges, sketches, concepts, firsts, unexplained)

    def _placing(self, frames: Float64Array) -> tuple[Bonuses, BoolArray]:
        """Where a glyph is expected and how large, and whether its frame is like training's."""
        sides = frames[:, 2:]
        places, scales = frames[:, :2] + sides * self._usual[:2], sides * self._usual[-1]
        familiar = (np.abs(places).max(axis=1) <= OFFSETS.max()) & (np.abs(scales[:, 0] - 1) < 0.35)
        # Templates lie some way apart, which adds to the doubt.
        away = (OFFSETS[:, 0] - places[:, :1]) ** 2 + (OFFSETS[:, 1] - places[:, 1:]) ** 2
        away /= 2 * (self._scatter[:2].mean() * sides**2 + 1)
        larger = (POSES[:, -1] - scales) ** 2 / (2 * (self._scatter[-1] * sides**2 + 0.005))
        trust = PRIOR_VOTES * familiar[:, None]
        shifts = -np.maximum(trust, 0.2 * PRIOR_VOTES) * np.minimum(away, 4)
        return Bonuses(shifts, -trust * np.minimum(larger, 4)), familiar

    def _attempt(
        self, account: Account, seen: Seen, votes: Votes, wanted: BoolArray, plausible: Float64Array
    ) -> Sketches:
        """Every proposal takes a step, and those that stay close to the best take more.

        Work on a view ends once one concept is left and its cost is `plausible`.
        """
        behind = np.where(seen.shown.all(axis=1), account.votes, COVERED_VOTES)
        listed = wanted[:, None] & (votes.odds >= votes.odds[:, :1] - behind[:, None])
        views, styles = listed.nonzero()[0].copy(), votes.styles[listed]
        odds, poses = votes.odds[listed], votes.poses[listed]
        count, size = len(views), self.repertoire.components[0, 0].size
        mixes, patches = np.zeros((count, size), np.float32), np.zeros((count, 4), np.int64)
        costs, gains = np.zeros((2, count))
        sketches = Sketches(views, styles, odds, poses, poses.copy(), mixes, patches, costs, gains)
        concepts, leaders = self._concepts[styles], np.zeros(len(wanted), np.int64)
        active = np.argsort(styles, kind="stable")  # A style then stays in the processor's cache.
        for step in range(STEPS):
            refine(sketches, active, seen, self.repertoire, account.prices)
            costs[active] += account.fee
            least = _least(sketches, len(wanted))
            lags = costs - least[views]
            leaders[views[lags == 0]] = concepts[lags == 0]
            rival, lag = concepts != leaders[views], account.lag * NARROWING**step
            close = lags <= np.where(rival, lag + RIVAL_LAG, lag / 2)
            unsettled = (least > plausible) | (np.bincount(views, rival & close, len(wanted)) > 0)
            unsettled &= least < (1 + account.patience * NARROWING**step) * plausible
            active = active[(close & (gains > SETTLED) & unsettled[views])[active]]
        return sketches

    def _crossings(self, seen: Seen, sketches: Sketches) -> Array:
        """The cost of strokes across the glyph, which an unknown glyph would have to pay as well.

        Stray ink that stays within the glyph's own square is more likely a part of another glyph.
        So is ink that outweighs the glyph, or that comes with missing ink: strokes remove none.
        """
        drawings, points = sketches.drawings(self.repertoire), ROWS * CANVAS + COLUMNS
        centres, spans = centres_and_spans(bounds_of(drawings > 0.3))
        drawings = drawings.reshape(-1, CANVAS**2)[:, points]
        shown = seen.shown[sketches.views] & ~sketches.patched().reshape(-1, CANVAS**2)[:, points]
        errors = (seen.values[sketches.views] - drawings) * shown
        reach = np.maximum(spans, GLYPH)[:, None, None] / 2 + 1
        beyond = np.abs(np.arange(CANVAS) + 0.5 - centres[:, :, None]) > reach
        stray, outside = errors > 0.3, beyond[:, 0, ROWS] | beyond[:, 1, COLUMNS]
        bounds = stray.sum(1), 30 * (stray & outside).sum(1), 0.6 * (drawings > 0.3).sum(1)
        pixels = 2 * (np.minimum.reduce(bounds) - (errors < -0.3).sum(1))
        return np.asarray(STRAY * np.maximum(pixels, 0))


def _least(sketches: Sketches, views: int) -> Float64Array:
    least = np.full(views, np.inf)
    np.minimum.at(least, sketches.views, sketches.costs)
    return least
