"""One Gauss-Newton step for a mix and a pose.

The columns of the system are the mix, padded to whole lanes, and then the pose and the error.
"""

import math
from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Float32Array, Float64Array
from gramline.kernels import vector_kernel
from gramline.kernels.simd import WIDTH, as_lanes, spread
from gramline.models.glyphs.poses import POSE

_LEAST_PIVOT = 1e-3  # Rounding can leave a pivot at or below 0.


class PosePriors(NamedTuple):
    """Each style's two Gaussians over poses, of which the likelier one counts.

    The first is on the canvas. The second is from the image's centre, in units of its side.
    """

    means: Float64Array
    precisions: Float64Array
    costs: Float64Array  # -ln weight - ln det precision / 2


@vector_kernel
def multiply(slopes: Float32Array, count: int, weight: float, system: Float32Array) -> None:
    """Sets the upper blocks of `system` to weight × J'J, where J is the first `count` slopes."""
    lanes, sums = as_lanes(slopes), as_lanes(system)
    for first in range(slopes.shape[1]):
        for second in range(first, slopes.shape[1]):
            a = b = c = d = e = f = g = h = spread(0)
            for p in range(count):
                row, x = slopes[p, first], lanes[p, second]
                a, b, c, d = a + x * row[0], b + x * row[1], c + x * row[2], d + x * row[3]
                e, f, g, h = e + x * row[4], f + x * row[5], g + x * row[6], h + x * row[7]
            for i, total in enumerate((a, b, c, d, e, f, g, h)):
                sums[WIDTH * first + i, second] = total * weight


@vector_kernel
def take_step(
    system: Float32Array,
    priors: PosePriors,
    style: int,
    elsewhere: float,
    frame: Float64Array,
    trials: Float64Array,
    pose: Float64Array,
    mix: Float32Array,
) -> tuple[float, float]:
    """Solves H step = g and takes it. Gives the priors' cost + ln det H / 2, and g' step / 2.

    The mix is eliminated first, so that only the pose is solved for once under each prior.
    """
    means, precisions, costs = priors.means[style], priors.precisions[style], priors.costs[style]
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

    chosen, best_cost, best_gain = 0, math.inf, 0.0
    for k in range(2):
        trial, unit = trials[k], frame[2] if k else 1.0
        pose_cost = costs[k] + (0.0 if k else elsewhere)
        pose_gain, determinant = 0.0, unit ** (2 * POSE)
        for i in range(POSE):  # The last row holds the pose's offset from the prior's mean.
            trial[POSE, i] = pose[i] - unit * means[k, i] - (frame[i] if k and i < 2 else 0.0)
        for i in range(POSE):
            pull = 0.0
            for j in range(POSE):
                precision = precisions[k, i, j] / (unit * unit)
                trial[i, j] = matrix[size + i, size + j] + precision
                pull += precision * trial[POSE, j]
            trial[i, POSE] = matrix[size + i, target] - pull
            pose_cost += pull * trial[POSE, i] / 2
        for i in range(POSE):
            pivot = trial[i, i] = max(trial[i, i], _LEAST_PIVOT)
            determinant *= pivot
            pose_gain += trial[i, POSE] ** 2 / pivot / 2
            for row in range(i + 1, POSE):
                for j in range(row, POSE + 1):
                    trial[row, j] -= trial[i, row] / pivot * trial[i, j]
        pose_cost += math.log(determinant) / 2
        if pose_cost - pose_gain < best_cost - best_gain:
            chosen, best_cost, best_gain = k, pose_cost, pose_gain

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
    return cost + best_cost, gain + best_gain
