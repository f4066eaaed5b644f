"""One Gauss-Newton step for a mix and a pose.

The columns of the system are the mix, padded to whole lanes, and then the pose and the error.
"""

import math

import numpy as np

from gramline.core.arrays import Float32Array, Float64Array
from gramline.kernels import vector_kernel
from gramline.kernels.simd import WIDTH, as_lanes, spread
from gramline.models.glyphs.poses import POSE


@vector_kernel
def multiply(slopes: Float32Array, count: int, weight: float, system: Float32Array) -> None:
    """The upper blocks of weight × slopes' slopes."""
    lanes, sums = as_lanes(slopes), as_lanes(system)
    for first in range(slopes.shape[1]):
        for second in range(first, slopes.shape[1]):
            a = b = c = d = e = f = g = h = spread(0)
            for p in range(count):
                row, own = slopes[p, first], lanes[p, second]
                a, b, c, d = a + own * row[0], b + own * row[1], c + own * row[2], d + own * row[3]
                e, f, g, h = e + own * row[4], f + own * row[5], g + own * row[6], h + own * row[7]
            for i, total in enumerate((a, b, c, d, e, f, g, h)):
                sums[WIDTH * first + i, second] = total * weight


@vector_kernel
def take_step(
    system: Float32Array,
    means: Float64Array,
    precisions: Float64Array,
    costs: Float64Array,
    elsewhere: float,
    frame: Float64Array,
    trials: Float64Array,
    pose: Float64Array,
    mix: Float32Array,
) -> tuple[float, float]:
    """Solves H step = g and takes it. Gives the priors' cost + ln det H / 2, and g' step / 2.

    The mix is eliminated first, so that only the pose is solved for once under each prior.
    """
    size, matrix, lanes = mix.size, system.reshape(len(system), len(system)), as_lanes(system)
    target, cost, gain = size + POSE, 0.0, 0.0
    for i in range(size):
        matrix[i, target] -= mix[i]
        pivot = matrix[i, i] = max(matrix[i, i], np.float32(0)) + np.float32(1)
        cost += (mix[i] * mix[i] + math.log(pivot)) / 2
        gain += matrix[i, target] * matrix[i, target] / pivot / 2
        for row in range(i + 1, target):
            factor = matrix[i, row] / pivot
            for block in range(row // WIDTH, system.shape[1]):
                lanes[row, block] = lanes[row, block] - lanes[i, block] * factor

    chosen, least, saved = 0, math.inf, 0.0
    for k in range(2):
        trial, unit = trials[k], frame[2] if k else 1.0
        own, gained, volume = costs[k] + (1 - k) * elsewhere, 0.0, unit**12
        for i in range(POSE):
            trial[POSE, i] = pose[i] - unit * means[k, i] - (frame[i] if k and i < 2 else 0.0)
        for i in range(POSE):
            pull = 0.0
            for j in range(POSE):
                precision = precisions[k, i, j] / (unit * unit)
                trial[i, j] = matrix[size + i, size + j] + precision
                pull += precision * trial[POSE, j]
            trial[i, POSE] = matrix[size + i, target] - pull
            own += pull * trial[POSE, i] / 2
        for i in range(POSE):
            pivot = trial[i, i] = max(trial[i, i], 1e-3)
            volume, gained = volume * pivot, gained + trial[i, POSE] ** 2 / pivot / 2
            for row in range(i + 1, POSE):
                for j in range(row, POSE + 1):
                    trial[row, j] -= trial[i, row] / pivot * trial[i, j]
        own += math.log(volume) / 2
        if own - gained < least - saved:
            chosen, least, saved = k, own, gained

    steps, trial = matrix[target], trials[chosen]
    for i in range(POSE - 1, -1, -1):
        value = trial[i, POSE]
        for j in range(i + 1, POSE):
            value -= trial[i, j] * steps[size + j]
        steps[size + i] = value / trial[i, i]
        pose[i] += steps[size + i]
    for i in range(size - 1, -1, -1):
        rest = matrix[i, target]
        for j in range(i + 1, target):
            rest -= matrix[i, j] * steps[j]
        steps[i] = rest / matrix[i, i]
        mix[i] += steps[i]
    return cost + least, gain + saved
