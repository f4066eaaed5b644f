"""Synthesis: draw a style, compare it with the pixels, and adjust it until it explains them best.

A glyph is its style's mean plus a Gaussian mix of the style's components, drawn at a pose. A
pixel's cost is its squared error, levelled off so that stray ink costs a bounded amount. At a
fixed price, one rectangle of ink or paper may lie over the glyph. Gauss-Newton steps move the
pose and the mix together, and Laplace's approximation integrates both out.

The canvas is blurred, so only its "points" are compared: every other pixel, as on a chessboard.
"""

import math
from typing import NamedTuple

import numpy as np

from gramline.core.arrays import BoolArray, Float32Array, Float64Array, Int64Array, UInt32Array
from gramline.kernels import kernel, vector_kernel
from gramline.kernels.simd import WIDTH, aligned_zeros, as_lanes
from gramline.models.glyphs.covers import best_rectangle
from gramline.models.glyphs.features import CELLS
from gramline.models.glyphs.framing import Crops
from gramline.models.glyphs.newton import PosePriors, multiply, take_step
from gramline.models.glyphs.poses import CANVAS, POSE, SIDE, drawn

AREA = SIDE * SIDE
ROWS, COLUMNS = np.nonzero(np.indices((CANVAS, CANVAS)).sum(axis=0) % 2 == 0)
POINTS = len(ROWS)
LEAST_ZOOM, MOST_ZOOM = 0.1, 5  # What a pose may multiply a glyph's area by.
HOPELESS = 1e4  # The cost of a fit whose pose is outside that.
FAINT = 0.14  # A style never inks a pixel whose mean and deviation come to less.
_XS, _YS = (np.array([COLUMNS, ROWS]) - (CANVAS - 1) / 2).astype(np.float32)
_MIDDLE = np.float32((SIDE - 1) / 2)
# What is known of each point: its place in the glyph's square, the drawing and its slopes there,
# and then the error, its cost and the root of that cost's slope in the squared error.
_U, _V, _DRAWING, _ALONG_U, _ALONG_V, _ERROR, _COST, _ROOT = range(8)


class Prices(NamedTuple):
    """In nats, for pixels that run from 0 to 1."""

    error: float  # A small error r costs this × r².
    stray: float  # The most that a pixel costs for ink that the drawing lacks.
    missing: float  # The most that a pixel costs for ink that the image lacks.
    patch: float  # Of a rectangle that lies over the glyph. It is made of whole cells.
    patch_pixel: float  # Of each pixel in that rectangle.
    elsewhere: float  # Of an unusual pose, in an image that is framed as those of training were.


class Repertoire(NamedTuple):
    """The styles that can be drawn."""

    images: Float32Array  # [style, the mean and then each component, pixel]
    components: Float32Array  # [style, pixel, component // 8, component % 8]
    inked: BoolArray  # [style, pixel]: whether there can be ink between it and the next ones.
    priors: PosePriors

    @classmethod
    def of(
        cls, images: Float32Array, means: Float64Array, spreads: Float64Array, weights: Float64Array
    ) -> "Repertoire":
        count, size = len(images), images.shape[1] - 1
        components = aligned_zeros(count, AREA, -(-size // WIDTH))
        components.reshape(count, AREA, -1)[:, :, :size] = images[:, 1:].mT
        deviations = np.sqrt(np.einsum("skp,skp->sp", images[:, 1:], images[:, 1:]))
        inked = (images[:, 0] + deviations).reshape(-1, SIDE, SIDE) > FAINT
        inked = inked[:, 1:] | inked[:, :-1]
        inked = np.pad(inked[:, :, 1:] | inked[:, :, :-1], ((0, 0), (0, 1), (0, 1)))
        costs = np.linalg.slogdet(spreads)[1] / 2 - np.log(weights)
        priors = PosePriors(means, np.asarray(np.linalg.inv(spreads), np.float64), costs)
        return cls(images, components, inked.reshape(count, AREA), priors)


class Observed(NamedTuple):
    """Each crop's blurred ink at the points."""

    values: Float32Array
    shown: BoolArray  # Whether a point is not covered.
    frames: Float64Array
    familiar: BoolArray  # Whether the frame is like those of training.

    @classmethod
    def of(cls, crops: Crops, familiar: BoolArray) -> "Observed":
        shape = len(crops.frames), POINTS
        values, shown = np.empty(shape, np.float32), np.empty(shape, np.bool_)
        _blur(crops.canvases, crops.covers, values, shown)
        return cls(values, shown, crops.frames, familiar)


class Fits(NamedTuple):
    """Proposals as they are being fitted, each to one crop."""

    crops: Int64Array
    styles: Int64Array
    votes: Float64Array  # Log odds from the features alone.
    starts: Float64Array  # The pose that the features voted for.
    poses: Float64Array
    mixes: Float32Array
    patches: Int64Array  # The top, bottom, left and right, in cells.
    costs: Float64Array  # -ln p(pixels, style), but for a constant.
    gains: Float64Array  # What the last step was expected to save.

    @classmethod
    def of(
        cls,
        crops: Int64Array,
        styles: Int64Array,
        votes: Float64Array,
        poses: Float64Array,
        repertoire: Repertoire,
    ) -> "Fits":
        """Before their first step."""
        return cls(
            crops,
            styles,
            votes,
            starts=poses,
            poses=poses.copy(),
            mixes=np.zeros((len(crops), repertoire.components[0, 0].size), np.float32),
            patches=np.zeros((len(crops), 4), np.int64),
            costs=np.zeros(len(crops)),
            gains=np.zeros(len(crops)),
        )

    def drawings(self, repertoire: Repertoire) -> Float32Array:
        images = repertoire.images[self.styles]
        mixes = self.mixes[:, : images.shape[1] - 1]
        glyphs = images[:, 0] + np.einsum("nk,nkp->np", mixes, images[:, 1:])
        return drawn(glyphs.reshape(-1, SIDE, SIDE), self.poses).clip(0, 1)

    def patched(self) -> BoolArray:
        """The pixels under each patch."""
        cells, (top, bottom, left, right) = np.arange(CANVAS) // 2, self.patches.T[:, :, None]
        rows, columns = (top <= cells) & (cells < bottom), (left <= cells) & (cells < right)
        return np.asarray(rows[:, :, None] & columns[:, None])


@vector_kernel
def _blur(
    canvases: Float32Array, covers: BoolArray, values: Float32Array, shown: BoolArray
) -> None:
    """Blurs what shows as much as lifting and drawing blur a style, so that only shape differs."""
    four = np.float32(4)
    # Each has the pixels' weights and their weighted ink. The second is blurred down the columns.
    sharp = np.zeros((2, CANVAS + 2, CANVAS + 2), np.float32)
    soft = np.empty((2, CANVAS, CANVAS + 2), np.float32)
    for n in range(len(canvases)):
        for i in range(CANVAS):
            for j in range(CANVAS):
                sharp[0, i + 1, j + 1] = weight = np.float32(not covers[n, i, j])
                sharp[1, i + 1, j + 1] = weight * canvases[n, i, j]
        for k in range(2):
            for i in range(CANVAS):
                for j in range(CANVAS + 2):
                    soft[k, i, j] = sharp[k, i, j] + four * sharp[k, i + 1, j] + sharp[k, i + 2, j]
        for p in range(POINTS):
            i, j = p // CELLS, p % CELLS * 2 + p // CELLS % 2
            weights = soft[0, i, j] + four * soft[0, i, j + 1] + soft[0, i, j + 2]
            total = soft[1, i, j] + four * soft[1, i, j + 1] + soft[1, i, j + 2]
            values[n, p], shown[n, p] = total / (weights + np.float32(1e-9)), not covers[n, i, j]


@kernel
def refine(
    fits: Fits, chosen: Int64Array, observed: Observed, repertoire: Repertoire, prices: Prices
) -> None:
    """Takes one Gauss-Newton step for each of the chosen fits."""
    blocks = repertoire.components.shape[2] + 1
    glyph, planes = np.empty(AREA, np.float32), np.empty((_ROOT + 1, POINTS), np.float32)
    places, savings = np.empty((2, POINTS + 1), np.uint32), np.empty((CELLS, CELLS), np.float32)
    above = np.empty((CELLS + 1, CELLS // WIDTH, WIDTH), np.float32)
    slopes = np.empty((POINTS, blocks, WIDTH), np.float32)
    system = np.empty((blocks * WIDTH, blocks, WIDTH), np.float32)
    trials = np.empty((2, POSE + 1, POSE + 1))
    for s in chosen:
        crop, style = fits.crops[s], fits.styles[s]
        pose, mix = fits.poses[s], fits.mixes[s]
        if not LEAST_ZOOM < pose[2] * pose[5] - pose[3] * pose[4] < MOST_ZOOM:
            fits.costs[s], fits.gains[s] = HOPELESS, 0
            continue
        values, shown = observed.values[crop], observed.shown[crop]
        _mix(repertoire.images[style], mix, glyph)
        count = _draw(glyph, repertoire.inked[style], shown, pose, places, planes)
        cost = _compare(values, shown, prices, planes)
        if prices.patch < math.inf:
            cost -= _lay_patch(values, shown, prices, planes, savings, above, fits.patches[s])
        count = _linearize(repertoire.components[style], pose, places, count, planes, slopes)
        multiply(slopes, count, 4 * prices.error, system)  # Two pixels, and e″ = 2 × price.
        fee, frame = prices.elsewhere * observed.familiar[crop], observed.frames[crop]
        prior, gain = take_step(system, repertoire.priors, style, fee, frame, trials, pose, mix)
        fits.costs[s], fits.gains[s] = cost + prior - gain, gain


@vector_kernel
def _mix(style: Float32Array, mix: Float32Array, glyph: Float32Array) -> None:
    last = len(style) - 1
    for p in range(AREA):
        glyph[p] = style[0, p]
    for k in range(0, last if mix[0] else 0, 4):  # A mix starts as zeros, and is padded with them.
        a, b = style[k + 1], style[min(k + 2, last)]
        c, d = style[min(k + 3, last)], style[min(k + 4, last)]
        e, f, g, h = mix[k], mix[k + 1], mix[k + 2], mix[k + 3]
        for p in range(AREA):
            glyph[p] += e * a[p] + f * b[p] + g * c[p] + h * d[p]


@vector_kernel
def _draw(
    glyph: Float32Array,
    inked: BoolArray,
    shown: BoolArray,
    pose: Float64Array,
    places: UInt32Array,
    planes: Float32Array,
) -> int:
    """`places` gets each point's pixel of the glyph, and a list of the points that can have ink."""
    area, x, y = pose[2] * pose[5] - pose[3] * pose[4], np.float32(pose[0]), np.float32(pose[1])
    a, b = np.float32(pose[5] / area), np.float32(-pose[3] / area)
    c, d = np.float32(-pose[4] / area), np.float32(pose[2] / area)
    for p in range(POINTS):
        planes[_U, p] = u = a * (_XS[p] - x) + b * (_YS[p] - y) + _MIDDLE
        planes[_V, p] = v = c * (_XS[p] - x) + d * (_YS[p] - y) + _MIDDLE
        inside = (abs(u - _MIDDLE) < _MIDDLE) & (abs(v - _MIDDLE) < _MIDDLE) & shown[p]
        places[0, p] = np.int32(v) * SIDE + np.int32(u) if inside else AREA - 1
        planes[_DRAWING, p] = 0
    count = np.uint64(0)
    for p in range(POINTS):
        places[1, count] = p
        count += np.uint64(inked[places[0, p]])
    for k in range(count):
        p = places[1, k]
        q, u, v = places[0, p], planes[_U, p], planes[_V, p]
        across, down = u - np.floor(u), v - np.floor(v)
        top, bottom = glyph[q + 1] - glyph[q], glyph[q + SIDE + 1] - glyph[q + SIDE]
        upper, lower = glyph[q] + across * top, glyph[q + SIDE] + across * bottom
        planes[_DRAWING, p] = upper + down * (lower - upper)
        planes[_ALONG_U, p], planes[_ALONG_V, p] = top + down * (bottom - top), lower - upper
    return int(np.int64(count))


@vector_kernel
def _compare(values: Float32Array, shown: BoolArray, prices: Prices, planes: Float32Array) -> float:
    """The cost is e c / (e + c), for a squared error e and a cap c. A point is two pixels."""
    total = zero = np.float32(0)
    price = np.float32(prices.error)
    stray, missing = np.float32(prices.stray), np.float32(prices.missing)
    for p in range(POINTS):
        error = values[p] - min(max(planes[_DRAWING, p], zero), np.float32(1))
        cap, square = stray if error > 0 else missing, price * error * error
        share = cap / (cap + square) if shown[p] else zero
        planes[_ERROR, p], planes[_COST, p], planes[_ROOT, p] = error, share * square, share
        total += share * square
    return float(2.0 * total)


@vector_kernel
def _lay_patch(
    values: Float32Array,
    shown: BoolArray,
    prices: Prices,
    planes: Float32Array,
    savings: Float32Array,
    above: Float32Array,
    box: Int64Array,
) -> float:
    """Lays down the rectangle of paper or ink that saves most, and gives the saving."""
    best, box[1] = prices.patch / 2, 0
    price, fee = np.float32(prices.error), np.float32(prices.patch_pixel)
    for shade in (np.float32(0), np.float32(1)):
        for i in range(CELLS):
            for j in range(CELLS):
                saving = np.float32(0)
                for p in range(CANVAS * i + j, CANVAS * i + j + CANVAS, CELLS):
                    patched = price * (values[p] - shade) * (values[p] - shade) + fee
                    saving += planes[_COST, p] - patched if shown[p] else np.float32(0)
                savings[i, j] = saving
        best = best_rectangle(savings, best, box, above)
    for i in range(2 * box[0], 2 * box[1]):
        for j in range(box[2], box[3]):
            planes[_ROOT, CELLS * i + j] = 0
    return 2 * best - prices.patch


@vector_kernel
def _linearize(
    components: Float32Array,
    pose: Float64Array,
    places: UInt32Array,
    count: int,
    planes: Float32Array,
    slopes: Float32Array,
) -> int:
    """The Jacobian: each point's slopes in the components and in the pose, and then its error."""
    table, lanes, last = as_lanes(components), as_lanes(slopes), components.shape[1]
    area, one, kept = pose[2] * pose[5] - pose[3] * pose[4], np.float32(1), np.uint64(0)
    a, b = np.float32(-pose[5] / area), np.float32(pose[3] / area)
    c, d = np.float32(pose[4] / area), np.float32(-pose[2] / area)
    for k in range(count):
        p = places[1, k]
        q, u, v, root = places[0, p], planes[_U, p], planes[_V, p], planes[_ROOT, p]
        across, down = u - np.floor(u), root * (v - np.floor(v))
        up = root - down
        for block in range(last):
            upper = table[q, block] * (up * (one - across)) + table[q + 1, block] * (up * across)
            lower = table[q + SIDE, block] * (down * (one - across))
            lanes[kept, block] = upper + lower + table[q + SIDE + 1, block] * (down * across)
        x = root * (planes[_ALONG_U, p] * a + planes[_ALONG_V, p] * c)
        y = root * (planes[_ALONG_U, p] * b + planes[_ALONG_V, p] * d)
        u, v, row = u - _MIDDLE, v - _MIDDLE, slopes[kept, last]
        row[0], row[1], row[2], row[3], row[4], row[5] = x, y, x * u, x * v, y * u, y * v
        row[POSE], row[POSE + 1] = root * planes[_ERROR, p], 0
        kept += np.uint64(root > 0)
    return int(np.int64(kept))
