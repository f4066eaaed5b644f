"""Top down: draw a style, compare it with the pixels, and adjust it until it explains them best.

A glyph is its style's mean plus a Gaussian mix of the style's components, drawn at a pose. A
pixel's cost is its squared error, levelled off so that a stray mark costs a bounded amount. At a
fixed price, one rectangle of ink or paper may lie over the glyph. Gauss-Newton steps move the
pose and the mix together, and Laplace's approximation integrates both out.
"""

import math
from typing import NamedTuple

import numpy as np

from gramline.core.arrays import BoolArray, Float32Array, Float64Array
from gramline.core.kernels import kernel, vector_kernel
from gramline.models.glyphs.covers import best_rectangle
from gramline.models.glyphs.poses import CANVAS, POSE, SIDE, invert, resample

AREA = SIDE * SIDE
HOPELESS = 1e4  # The cost of a sketch that has shrunk to nothing or left the canvas.


class Prices(NamedTuple):
    """In nats, for pixels that run from 0 to 1."""

    error: float  # A small error r costs this × r².
    cap: float  # No pixel costs more than this.
    patch: float  # A rectangle that lies over the glyph,
    patch_pixel: float  # and each pixel of it.


class PosePriors(NamedTuple):
    """Two Gaussians over poses, of which the one with more evidence counts.

    The first is on the canvas. The second is from the image's centre, in units of its side.
    """

    means: Float64Array
    precisions: Float64Array
    costs: Float64Array  # -ln weight - ln det precision / 2


class Sketch(NamedTuple):
    """One proposal, as it stands. `unknowns` is the pose and then the mix."""

    unknowns: Float64Array
    drawing: Float32Array
    trust: Float32Array  # For each pixel, from 0 if something hides the glyph there, to 1.

    @classmethod
    def at(cls, pose: Float64Array, components: int) -> "Sketch":
        drawing, trust = np.zeros((2, CANVAS, CANVAS), np.float32)
        return cls(np.concatenate([pose, np.zeros(components)]), drawing, trust)


@kernel
def soften(canvas: Float32Array, cover: BoolArray, soft: Float32Array) -> None:
    """Blurs what shows as much as lifting and drawing blur a style, so that only shape differs."""
    for i in range(CANVAS):
        for j in range(CANVAS):
            total, weights = 0.0, 1e-9
            for row in range(max(i - 1, 0), min(i + 2, CANVAS)):
                for column in range(max(j - 1, 0), min(j + 2, CANVAS)):
                    weight = (4 if row == i else 1) * (4 if column == j else 1)
                    weight *= cover[row, column] == cover[i, j]
                    total, weights = total + weight * canvas[row, column], weights + weight
            soft[i, j] = total / weights


@kernel
def refine(
    canvas: Float32Array,
    cover: BoolArray,
    frame: Float64Array,
    style: Float32Array,
    priors: PosePriors,
    prices: Prices,
    steps: int,
    sketch: Sketch,
) -> float:
    """Takes some steps, and gives -ln p(pixels | style), but for a constant."""
    size = sketch.unknowns.size
    glyph, inverse = np.empty((SIDE, SIDE), np.float32), np.empty(POSE)
    planes = np.empty((2, CANVAS, CANVAS), np.float32)
    errors, costs = planes[0], planes[1]
    lifted = np.empty((2, SIDE, SIDE), np.float32)
    slopes = np.zeros((size + 1, AREA), np.float32)
    system, solved = np.empty((size + 1, size + 1)), np.empty((len(priors.costs), size))
    factor, total = np.empty((size + 1, size + 1)), math.inf
    means, precisions = priors.means.copy(), priors.precisions.copy()
    for i in range(POSE):
        means[1, i] = means[1, i] * frame[2] + (frame[i] if i < 2 else 0.0)
        for j in range(POSE):
            precisions[1, i, j] /= frame[2] * frame[2]
    for _ in range(steps):
        pose = sketch.unknowns
        area = pose[2] * pose[5] - pose[3] * pose[4]
        if not 0.1 < area < 5:
            return HOPELESS
        _mix(style, sketch.unknowns, glyph.reshape(AREA))
        invert(pose, inverse)
        resample(glyph, inverse, sketch.drawing)
        misfit = _compare(canvas, cover, sketch.drawing, prices, errors, costs, sketch.trust)
        if prices.patch < math.inf:
            misfit -= _lay_patch(canvas, cover, costs, prices, errors, sketch.trust)
        resample(errors, pose, lifted[0])
        resample(sketch.trust, pose, lifted[1])
        _linearize(style, glyph, inverse, lifted, slopes)
        _multiply(slopes, 2 * prices.error * area, system)
        total, chosen = math.inf, 0
        for k in range(len(priors.costs)):
            cost = misfit + priors.costs[k] + k * POSE * math.log(frame[2])
            cost += _step(system, means[k], precisions[k], pose, factor, solved[k])
            if cost < total:
                total, chosen = cost, k
        for i in range(size):
            sketch.unknowns[i] += solved[chosen, i]
    return total


@vector_kernel
def _mix(style: Float32Array, unknowns: Float64Array, glyph: Float32Array) -> None:
    for p in range(AREA):
        glyph[p] = style[0, p]
    for k in range(1, len(style)):
        amount = np.float32(unknowns[POSE + k - 1])
        for p in range(AREA):
            glyph[p] += amount * style[k, p]


@vector_kernel
def _compare(
    canvas: Float32Array,
    cover: BoolArray,
    drawing: Float32Array,
    prices: Prices,
    errors: Float32Array,
    costs: Float32Array,
    trust: Float32Array,
) -> float:
    """The cost is e c / (e + c), for a squared error e and a cap c; `trust` is its slope in e."""
    total, zero = np.float32(0), np.float32(0)
    price, cap = np.float32(prices.error), np.float32(prices.cap)
    for i in range(CANVAS):
        for j in range(CANVAS):
            error = canvas[i, j] - min(max(drawing[i, j], zero), np.float32(1))
            share = zero if cover[i, j] else cap / (cap + price * error * error)
            costs[i, j] = share * price * error * error
            trust[i, j] = share * share
            errors[i, j] = share * share * error
            total += costs[i, j]
    return float(total)


@vector_kernel
def _lay_patch(
    canvas: Float32Array,
    cover: BoolArray,
    costs: Float32Array,
    prices: Prices,
    errors: Float32Array,
    trust: Float32Array,
) -> float:
    """Lays down the rectangle of paper or ink that saves most, and gives the saving."""
    savings, box, best = np.empty((CANVAS, CANVAS)), np.zeros(4, np.int64), prices.patch
    for shade in (0.0, 1.0):
        for i in range(CANVAS):
            for j in range(CANVAS):
                own = prices.error * (canvas[i, j] - shade) ** 2 + prices.patch_pixel
                savings[i, j] = 0.0 if cover[i, j] else costs[i, j] - own
        best = best_rectangle(savings, best, box)
    for i in range(box[0], box[1]):
        for j in range(box[2], box[3]):
            errors[i, j] = trust[i, j] = 0
    return best - prices.patch


@vector_kernel
def _linearize(
    style: Float32Array,
    glyph: Float32Array,
    inverse: Float64Array,
    lifted: Float32Array,
    slopes: Float32Array,
) -> None:
    """Each unknown's effect on each pixel, and then the errors, all times √trust."""
    errors, roots = lifted[0].reshape(AREA), lifted[1].reshape(AREA)
    for p in range(AREA):
        roots[p] = np.sqrt(roots[p] + np.float32(1e-5))
        slopes[-1, p] = errors[p] / roots[p]
    for k in range(1, len(style)):
        row = slopes[POSE + k - 1]
        for p in range(AREA):
            row[p] = roots[p] * style[k, p]
    for i in range(1, SIDE - 1):
        for j in range(1, SIDE - 1):
            p, u, v = i * SIDE + j, j - (SIDE - 1) / 2, i - (SIDE - 1) / 2
            along_u = roots[p] * (glyph[i, j - 1] - glyph[i, j + 1]) / 2
            along_v = roots[p] * (glyph[i - 1, j] - glyph[i + 1, j]) / 2
            x = along_u * inverse[2] + along_v * inverse[4]
            y = along_u * inverse[3] + along_v * inverse[5]
            slopes[0, p], slopes[2, p], slopes[3, p] = x, x * u, x * v
            slopes[1, p], slopes[4, p], slopes[5, p] = y, y * u, y * v


@vector_kernel
def _multiply(slopes: Float32Array, weight: float, system: Float64Array) -> None:
    """The lower triangle of weight × slopes slopes'."""
    for i in range(len(slopes)):
        for j in range(0, i + 1, 2):
            own, one, other = slopes[i], slopes[j], slopes[min(j + 1, i)]
            first = second = np.float32(0)
            for p in range(AREA):
                first += own[p] * one[p]
                second += own[p] * other[p]
            system[i, j], system[i, min(j + 1, i)] = weight * first, weight * second


@kernel
def _step(
    system: Float64Array,
    mean: Float64Array,
    precision: Float64Array,
    unknowns: Float64Array,
    factor: Float64Array,
    step: Float64Array,
) -> float:
    """Solves H step = g by Cholesky. Gives the prior's cost - g' step / 2 + ln det H / 2."""
    size, cost = step.size, 0.0
    for i in range(size):
        for j in range(i + 1):
            factor[i, j] = system[i, j] + (precision[i, j] if i < POSE else 1.0 * (i == j))
        offset = pull = unknowns[i]
        if i < POSE:
            offset, pull = offset - mean[i], 0.0
            for j in range(POSE):
                pull += precision[i, j] * (unknowns[j] - mean[j])
        factor[size, i] = system[size, i] - pull
        cost += offset * pull / 2
    for j in range(size):
        for i in range(j, size + 1):
            value = factor[i, j]
            for k in range(j):
                value -= factor[i, k] * factor[j, k]
            factor[i, j] = math.sqrt(value) if i == j else value / factor[j, j]
        cost += math.log(factor[j, j]) - factor[size, j] ** 2 / 2
    for i in range(size - 1, -1, -1):
        value = factor[size, i]
        for k in range(i + 1, size):
            value -= factor[k, i] * step[k]
        step[i] = value / factor[i, i]
    return cost
