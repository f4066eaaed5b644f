"""Learning one concept: where its glyphs lie in their images, and the styles that they come in."""

from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Float32Array, Float64Array
from gramline.kernels import vector_kernel
from gramline.models.common.gaussians.fitting import Search
from gramline.models.common.gaussians.mixture import Family
from gramline.models.common.subspaces import singular_vectors
from gramline.models.common.trace import Trace
from gramline.models.glyphs.features import Templates, learn_templates
from gramline.models.glyphs.framing import bounds_of, centres_and_spans
from gramline.models.glyphs.ink import INKED
from gramline.models.glyphs.poses import CANVAS, GLYPH, POSE, SIDE, bilinear, lifted

EXAMPLES_PER_STYLE = 40  # Fewer examples than this do not make another style.
VARIANTS = 200  # Bent, bolder and lighter copies bring a style's examples up to this many.
TEMPLATE_EXAMPLES = 16
CLUSTERED_COMPONENTS = 16  # Principal components that examples are clustered into styles on.
MEMBERSHIP = 0.05  # An example joins each style whose posterior is over this share of its best.
BEND = 0.6  # The standard deviation of a copy's bending, in pixels.
BOLDNESS = 0.25  # And that of the change in its strokes' weight.


class Style(NamedTuple):
    images: Float32Array  # The mean, and then one standard deviation of each principal component.
    share: float
    templates: Templates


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
    wideness = np.median(width) ** 2 / (np.median(width) ** 2 + np.median(height) ** 2)
    size = wide**wideness * tall ** (1 - wideness)
    a, d = size * (wide / size) ** wideness, size * (tall / size) ** (1 - wideness)
    slant = (shear - np.median(shear)) * (1 - wideness**4)
    poses = np.stack([x, y, a, slant * d, np.zeros_like(x), d], axis=1, dtype=float)

    # The first glyphs' mean, in a square widened by half to hold it all, gives the exact centre.
    mean = lifted(canvases[:100], poses[:100] * [1, 1, 1.5, 1.5, 1.5, 1.5]).mean(axis=0)
    inked = [np.flatnonzero(mean.max(axis=axis) > 0.4 * mean.max()) for axis in (0, 1)]
    centre = 1.5 * np.array([(lines[0] + lines[-1] - (SIDE - 1)) / 2 for lines in inked])
    poses[:, :2] += poses[:, 2:].reshape(-1, 2, 2) @ centre
    poses[:, 2:] *= np.median(centres_and_spans(bounds_of(canvases[:100] > INKED))[1]) / GLYPH
    return poses


def learn(
    glyphs: Float32Array, most: int, components: int, random: np.random.Generator
) -> list[Style]:
    """A mixture of probabilistic principal components (Tipping and Bishop 1999)."""
    flat = glyphs.reshape(len(glyphs), -1)
    members = np.ones((len(glyphs), 1), np.bool_)
    if (count := min(most, len(glyphs) // EXAMPLES_PER_STYLE)) > 1:
        axes = _principal_axes(flat, CLUSTERED_COMPONENTS, random)[1]
        points = (flat @ axes.T).astype(np.float64)
        family = Family("spherical", np.full(points.shape[1], points.var(axis=0).mean() + 1e-6))
        search = Search(points, family, Trace("Styles"), int(random.integers(1 << 30)))
        posteriors = search.best_start(count, range(2)).gaussians.posteriors(points)[0]
        members = posteriors > MEMBERSHIP * posteriors.max(axis=1, keepdims=True)
    styles = []
    for in_style in members.T[members.any(axis=0)]:
        examples = _varied(glyphs[in_style], random)
        rows = examples.reshape(len(examples), -1)
        deviations, directions = _principal_axes(rows, components, random)
        images = np.vstack([rows.mean(axis=0), deviations[:, None] * directions])
        templates = learn_templates(examples[random.permutation(len(examples))[:TEMPLATE_EXAMPLES]])
        styles.append(Style(images.astype(np.float32), in_style.sum() / members.sum(), templates))
    return styles


def _principal_axes(
    rows: Float32Array, count: int, random: np.random.Generator
) -> tuple[Float32Array, Float32Array]:
    """The leading standard deviations and their directions."""
    centred = rows - rows.mean(axis=0)
    directions = np.zeros((count, rows.shape[1]), np.float32)
    vectors = singular_vectors(centred, count, 3, random).T
    directions[: len(vectors)] = vectors
    return (centred @ directions.T).std(axis=0), directions


def _varied(glyphs: Float32Array, random: np.random.Generator) -> Float32Array:
    """The glyphs, and copies that are bent by a smooth field and made bolder or lighter."""
    count = max(VARIANTS - len(glyphs), len(glyphs) // 2)
    bumps = np.exp(-(((np.arange(SIDE)[:, None] - np.linspace(2, SIDE - 3, 5)) / 5) ** 2) / 2)
    bumps = (bumps / np.linalg.norm(bumps, axis=1, keepdims=True)).astype(np.float32)
    fields = BEND * bumps @ random.standard_normal((count, 2, 5, 5), np.float32) @ bumps.T
    copies = np.empty((count, SIDE, SIDE), np.float32)
    _vary(glyphs, fields, BOLDNESS * random.standard_normal(count), copies)
    return np.concatenate([glyphs, copies])


@vector_kernel
def _vary(
    glyphs: Float32Array, fields: Float32Array, weights: Float64Array, copies: Float32Array
) -> None:
    """An edge moves out or in as the glyph gains or loses a multiple of its gradient's length."""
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
