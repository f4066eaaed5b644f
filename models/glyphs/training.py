"""From labelled images and fonts to the arrays that recognition reads."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Arrays, BoolArray, ByteArray, Float32Array, Float64Array, frozen
from gramline.core.errors import InputError
from gramline.core.limits import limits
from gramline.core.progress import track
from gramline.core.threads import parallel_map
from gramline.models.contract import State
from gramline.models.dataset import Dataset, no_usable_rows
from gramline.models.glyphs import covers, fonts, styles
from gramline.models.glyphs.params import GlyphParams
from gramline.models.glyphs.poses import lifted
from gramline.models.glyphs.recognition import Reader
from gramline.models.glyphs.views import View, decode, views_of

MOST_CONCEPTS = 4000
EXAMPLE_BYTES = 6000  # Of memory, with room for the work on it.
PRICED_EXAMPLES = 100
LEAST_EDGE_PRICE = 0.62  # Leeway for fonts other than the few that were learned.
FRAMED_EXAMPLES = 10  # It takes this many to learn where a concept lies in its images.
# The least doubt about a pose, in pixels of a glyph at its own size.
_POSE_DOUBT = np.array([0.3, 0.3, 0.03, 0.04, 0.05, 0.03])


class Example(NamedTuple):
    rank: float  # The highest stay when there are too many.
    shades: dict[bool, tuple[ByteArray, Float64Array]]  # Canvas and frame, by whether ink is dark.
    framed: bool  # Whether its place in the image means anything.


class Collection:
    """An even sample of each concept's examples, in bounded memory."""

    def __init__(self, params: GlyphParams) -> None:
        self.examples: dict[str, list[Example]] = defaultdict(list)
        self.skipped: Counter[str] = Counter()
        self.fonts = 0
        self._params, self._most = params, params.examples
        self._random = np.random.default_rng(params.seed)
        self._darkness = 0  # Images with dark ink, less those with light ink.

    def add(self, content: bytes, label: str | None) -> None:
        if fonts.is_font(content):
            try:
                for character, pixels in fonts.render(content, self._params.characters):
                    self._keep(character, self._random.random(), pixels, framed=False)
                self.fonts += 1
            except OSError:
                self.skipped["damaged fonts"] += 1
        elif not label:
            self.skipped["images without a label"] += 1
        else:
            rank, own = self._random.random(), self.examples.get(label, [])
            if len(own) < self._most or rank > own[0].rank:
                self._keep(label, rank, decode(content), framed=True)

    def _keep(self, label: str, rank: float, pixels: Float32Array | None, framed: bool) -> None:
        views = [] if pixels is None else views_of(pixels, None)
        if not views:
            self.skipped["files that are not images" if pixels is None else "blank images"] += 1
            return
        self._darkness += framed * (1 if views[0].dark else -1)
        shades = {
            view.dark: (np.rint(view.canvas * 255).astype(np.uint8), view.frame) for view in views
        }
        new = label not in self.examples
        heapq.heappush(self.examples[label], Example(rank, shades, framed))
        if len(self.examples) > MOST_CONCEPTS:
            raise InputError(f"There are more than {MOST_CONCEPTS:,} labels, which is the limit.")
        self._most = min(self._most, limits().memory // EXAMPLE_BYTES // len(self.examples))
        for own in self.examples.values() if new else [self.examples[label]]:
            while len(own) > self._most:
                heapq.heappop(own)

    def canvases(self, label: str) -> tuple[Float32Array, Float64Array, BoolArray]:
        """With their frames. Where either shade may be ink, it is the one that most images use."""
        examples, usual = self.examples[label], self._darkness >= 0
        chosen = [own.shades.get(usual) or own.shades[not usual] for own in examples]
        canvases, frames = map(np.array, zip(*chosen, strict=True))
        return canvases / np.float32(255), frames, np.array([own.framed for own in examples])


def learn(data: Dataset, params: GlyphParams) -> State:
    collection = Collection(params)
    for batch in data:
        for content, label in zip(
            *batch.select(["image", "label"]).to_pydict().values(), strict=True
        ):
            if content:
                collection.add(content, label)
    notes = list(_remarks(collection, params))
    labels = sorted(collection.examples)
    if not labels:
        raise no_usable_rows(" ".join(notes))

    def learn_concept(concept: int) -> Arrays:
        random = np.random.default_rng([params.seed, concept])
        return _concept(concept, *collection.canvases(labels[concept]), params, random)

    learning = parallel_map(learn_concept, range(len(labels)))
    concepts = list(track(learning, "Learning", lambda _: 1, "concepts"))
    arrays = {
        name: np.concatenate([own[name] for own in concepts], axis=-1 if name == "present" else 0)
        for name in concepts[0]
    }
    arrays["present"] = np.ascontiguousarray(arrays["present"])
    blot = max(covers.THINNEST_BLOT, int(arrays.pop("thickness").max()) + 2)
    meta = {"labels": labels, "blot": blot, "edge_price": _edge_price(arrays, collection)}
    return State(arrays, meta, notes=notes)


def _edge_price(arrays: Arrays, collection: Collection) -> float:
    """What an unknown glyph pays for each edge: well over what known ones usually do.

    Handwriting is drawn less exactly than print, and so needs more leeway.
    """
    reader = Reader({name: frozen(array) for name, array in arrays.items()}, edge_price=0)
    labels, costs = sorted(collection.examples), []
    labels = labels[:: len(labels) // PRICED_EXAMPLES + 1]
    for label in labels:
        canvases, frames, _ = collection.canvases(label)
        for i in range(0, len(canvases), len(canvases) * len(labels) // PRICED_EXAMPLES + 1):
            view = View(canvases[i], np.zeros(canvases[i].shape, np.bool_), frames[i], dark=True)
            costs.append(reader.read(view, most=3).edge_cost)
    return max(2.4 * float(np.median(costs)), LEAST_EDGE_PRICE)


def _concept(
    concept: int,
    canvases: Float32Array,
    frames: Float64Array,
    framed: BoolArray,
    params: GlyphParams,
    random: np.random.Generator,
) -> Arrays:
    poses = styles.find_poses(canvases)
    found = styles.learn_styles(lifted(canvases, poses), params.styles, params.components, random)
    # Without examples of it, the prior on a glyph's place in its image is too wide ever to count.
    mean, spread = np.zeros(len(_POSE_DOUBT)), np.eye(len(_POSE_DOUBT))
    if framed.sum() >= FRAMED_EXAMPLES:
        places = styles.in_frames(poses[framed], frames[framed])
        mean = places.mean(axis=0)
        spread = np.cov(places.T) + np.diag((_POSE_DOUBT * mean[-1]) ** 2)
    return {
        "styles": np.array([style.images for style in found]),
        "concepts": np.full(len(found), concept),
        "shares": np.array([style.share for style in found]),
        "present": np.concatenate([style.ballot.present for style in found], axis=-1),
        "absent": np.concatenate([style.ballot.absent for style in found]),
        "pose_means": mean[None],
        "pose_spreads": spread[None],
        "thickness": np.array([covers.thickness(canvases)]),
    }


def _remarks(collection: Collection, params: GlyphParams) -> Iterator[str]:
    if collection.skipped:
        listed = ", ".join(f"{what} ({count:,})" for what, count in collection.skipped.items())
        yield f"Left out: {listed}."
    lacking = sorted(set("".join(params.characters.split())) - set(collection.examples))
    if collection.fonts and lacking:
        yield f"No font has these characters: {' '.join(lacking[:40])}."
