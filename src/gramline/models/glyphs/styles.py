"""Learning one concept: where its glyphs lie in their images, and the styles that they come in."""

from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Float32Array, Float64Array
from gramline.kernels import vector_kernel
from gramline.models.common.subspaces import singular_vectors
from gramline.models.common.trace import Trace
from gramline.models.gaussian_mixture.fitting import Search
from gramline.models.gaussian_mixture.gaussians import Family
from gramline.models.glyphs.features import Ballot, learn_ballot
from gramline.models.glyphs.poses import CANVAS, GLYPH, POSE, SIDE, bilinear, lifted
from gramline.models.glyphs.views import bounds_of, centres_and_spans

EXAMPLES_A_STYLE = 40  # Fewer examples than this do not make another style,
VARIANTS = 200  # and each style's are made up to this many with bent, bolder and lighter copies.
BALLOT_EXAMPLES = 16
BEND = 0.6  # Pixels.
WEIGHT = 0.25


class Style(NamedTuple):
    images: Float32Array  # The mean, and then one standard deviation of each principal component.
    share: float
    ballot: Ballot


def find_poses(canvases: Float32Array) -> Float64Array:
    """The poses that give every glyph the concept's usual centre, spreads and slant."""
    steps = np.arange(CANVAS, dtype=np.float32) - (CANVAS - 1) / 2
    ink = canvases / canvases.sum(axis=(1, 2), keepdims=True)
    across, down = ink.sum(axis=1), ink.sum(axis=2)
    x, y = across @ steps, down @ steps
    xx, yy = across @ steps**2 - x * x + 1, down @ steps**2 - y * y + 1
    shear = (ink @ steps @ steps - x * y) / yy
    height, width = np.sqrt(yy), np.sqrt(xx - shear**2 * yy)
    # A thin glyph's spread across is its stroke's weight, which is no change of scale.
    tall, wide = height / np.median(height), width / np.median(width)
    trust = np.median(width) ** 2 / (np.median(width) ** 2 + np.median(height) ** 2)
    size = wide**trust * tall ** (1 - trust)
    a, d = size * (wide / size) ** trust, size * (tall / size) ** (1 - trust)
    slant = (shear - np.median(shear)) * (1 - trust**4)
    poses = np.stack([x, y, a, slant * d, np.zeros_like(x), d], axis=1, dtype=float)

    mean = lifted(canvases[:100], poses[:100] * [1, 1, 1.5, 1.5, 1.5, 1.5]).mean(axis=0)
    inked = [np.flatnonzero(mean.max(axis=axis) > 0.4 * mean.max()) for axis in (0, 1)]
    centre = 1.5 * np.array([(own[0] + own[-1] - (SIDE - 1)) / 2 for own in inked])
    poses[:, :2] += poses[:, 2:].reshape(-1, 2, 2) @ centre
    poses[:, 2:] *= np.median(centres_and_spans(bounds_of(canvases[:100] > 0.25))[1]) / GLYPH
    return poses


def learn_styles(
    glyphs: Float32Array, most: int, components: int, random: np.random.Generator
) -> list[Style]:
    """A mixture of probabilistic principal components (Tipping and Bishop 1999)."""
    flat = glyphs.reshape(len(glyphs), -1)
    members = np.ones((len(glyphs), 1), np.bool_)
    if (count := min(most, len(glyphs) // EXAMPLES_A_STYLE)) > 1:
        points = (flat @ _principal(flat, 16, random)[1].T).astype(np.float64)
        family = Family("spherical", np.full(points.shape[1], points.var(axis=0).mean() + 1e-6))
        search = Search(points, family, Trace("Styles"), int(random.integers(1 << 30)))
        posteriors = search.best_start(count, range(2)).gaussians.posteriors(points)[0]
        members = posteriors > 0.05 * posteriors.max(axis=1, keepdims=True)
    styles = []
    for own in members.T[members.any(axis=0)]:
        examples = _varied(glyphs[own], random)
        rows = examples.reshape(len(examples), -1)
        deviations, directions = _principal(rows, components, random)
        images = np.vstack([rows.mean(axis=0), deviations[:, None] * directions])
        ballot = learn_ballot(examples[random.permutation(len(examples))[:BALLOT_EXAMPLES]])
        styles.append(Style(images.astype(np.float32), own.sum() / members.sum(), ballot))
    return styles


def _principal(
    rows: Float32Array, count: int, random: np.random.Generator
) -> tuple[Float32Array, Float32Array]:
    """The leading standard deviations and their directions."""
    centred = rows - rows.mean(axis=0)
    directions = np.zeros((count, rows.shape[1]), np.float32)
    found = singular_vectors(centred, count, 3, random).T
    directions[: len(found)] = found
    return (centred @ directions.T).std(axis=0), directions


def _varied(glyphs: Float32Array, random: np.random.Generator) -> Float32Array:
    """The glyphs, and copies that are bent by a smooth field and made bolder or lighter."""
    count = max(VARIANTS - len(glyphs), len(glyphs) // 2)
    bumps = np.exp(-(((np.arange(SIDE)[:, None] - np.linspace(2, SIDE - 3, 5)) / 5) ** 2) / 2)
    bumps = (bumps / np.linalg.norm(bumps, axis=1, keepdims=True)).astype(np.float32)
    fields = BEND * bumps @ random.standard_normal((count, 2, 5, 5), np.float32) @ bumps.T
    copies = np.empty((count, SIDE, SIDE), np.float32)
    _vary(glyphs, fields, WEIGHT * random.standard_normal(count), copies)
    return np.concatenate([glyphs, copies])


@vector_kernel
def _vary(
    glyphs: Float32Array, fields: Float32Array, weights: Float64Array, copies: Float32Array
) -> None:
    """An edge moves out or in as the glyph takes on or gives up some of its own slope."""
    bent = np.zeros((SIDE + 2, SIDE + 2), np.float32)
    for n in range(len(copies)):
        glyph, weight = glyphs[n % len(glyphs)], np.float32(weights[n] / 10)
        for i in range(SIDE):
            for j in range(SIDE):
                bent[i + 1, j + 1] = bilinear(glyph, j + fields[n, 1, i, j], i + fields[n, 0, i, j])
        for i in range(SIDE):
            for j in range(SIDE):
                falling, rising = bent[i + 2, j + 2] - bent[i, j], bent[i, j + 2] - bent[i + 2, j]
                x = falling + rising + np.float32(7) * (bent[i + 1, j + 2] - bent[i + 1, j])
                y = falling - rising + np.float32(7) * (bent[i + 2, j + 1] - bent[i, j + 1])
                value = bent[i + 1, j + 1] + weight * np.sqrt(x * x + y * y)
                copies[n, i, j] = min(max(value, np.float32(0)), np.float32(1))


def in_frames(poses: Float64Array, frames: Float64Array) -> Float64Array:
    """Poses from the centres of their images, in units of the image's side."""
    return (poses - np.pad(frames[:, :2], ((0, 0), (0, POSE - 2)))) / frames[:, 2:]
