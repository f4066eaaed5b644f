"""From labelled images and fonts to the arrays that recognition reads."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from gramline.core.arrays import Arrays, BoolArray, Float32Array, Float64Array, frozen
from gramline.core.errors import InputError
from gramline.core.limits import limits
from gramline.core.progress import track
from gramline.core.threads import parallel_map
from gramline.models.contract import State
from gramline.models.dataset import Dataset, no_usable_rows
from gramline.models.glyphs import covers, fonts, styles
from gramline.models.glyphs.framing import Crops, crops_of
from gramline.models.glyphs.images import decode
from gramline.models.glyphs.params import GlyphParams
from gramline.models.glyphs.poses import CANVAS, POSE, lifted
from gramline.models.glyphs.recognition import Recognizer

MOST_CONCEPTS = 4000
EXAMPLE_BYTES = 6000  # Of memory for each example, and for the work on it.
IMAGES_AT_ONCE = 500  # That one thread decodes.
PRICED_EXAMPLES = 200  # Those that the price of an edge is measured on.
EDGE_LEEWAY = 2.0  # That price, as a multiple of what known glyphs pay for an edge.
POSE_COST = 30.0  # About what any glyph pays for its pose.
LEAST_EDGE_PRICE = 0.6  # Leeway for fonts other than the few that were learned.
FRAMED_EXAMPLES = 10  # It takes this many to learn where a concept lies in its images.
_STYLE_AXES = {"present": -1}  # The other arrays have their styles along the first axis.
# The least standard deviation of each number of a pose, for a glyph at scale 1.
_LEAST_DEVIATIONS = np.array([0.3, 0.3, 0.03, 0.04, 0.05, 0.03])


class Example(NamedTuple):
    rank: float  # The highest stay when there are too many.
    shades: dict[bool, tuple[bytes, bytes]]  # Canvas and frame, by whether ink is dark.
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

    def add(self, contents: list[bytes | None], labels: list[str | None]) -> None:
        wanted = []
        ranks = self._random.random(len(labels)).tolist()
        for content, label, rank in zip(contents, labels, ranks, strict=True):
            if content and fonts.is_font(content):
                self._add_font(content)
            elif content and not label:
                self.skipped["images without a label"] += 1
            elif content and label:
                heap = self.examples.get(label, [])
                if len(heap) < self._most or rank > heap[0].rank:
                    wanted.append((content, label, rank))

        def frame(start: int) -> tuple[Crops, BoolArray, Sequence[str], Sequence[float]]:
            files, labels, ranks = zip(*wanted[start : start + IMAGES_AT_ONCE], strict=True)
            return *crops_of(map(decode, files), blot=None), labels, ranks

        starts = range(0, len(wanted), IMAGES_AT_ONCE)
        for crops, present, kept_labels, kept_ranks in parallel_map(frame, starts):
            self.skipped += {"files that are not images": int((~present).sum())}
            self.skipped += {"blank images": int(present.sum()) - len(set(crops.owners))}
            self._keep(crops, kept_labels, kept_ranks, framed=True)

    def _add_font(self, content: bytes) -> None:
        characters: list[str] = []

        def pictures() -> Iterator[Float32Array]:
            for character, pixels in fonts.render(content, self._params.characters):
                characters.append(character)
                yield pixels

        try:
            crops = crops_of(pictures(), blot=None)[0]
        except OSError:
            self.skipped["damaged fonts"] += 1
            return
        self._keep(crops, characters, self._random.random(len(characters)).tolist(), framed=False)
        self.fonts += 1

    def _keep(
        self, crops: Crops, labels: Sequence[str], ranks: Sequence[float], framed: bool
    ) -> None:
        shades: dict[int, dict[bool, tuple[bytes, bytes]]] = defaultdict(dict)
        canvases = np.rint(crops.canvases * 255).astype(np.uint8)
        for owner, dark, canvas, frame in zip(
            crops.owners.tolist(), crops.dark.tolist(), canvases, crops.frames, strict=True
        ):
            shades[owner][dark] = canvas.tobytes(), frame.tobytes()
        for owner, by_shade in shades.items():
            if framed:
                self._darkness += 1 if next(iter(by_shade)) else -1
            heapq.heappush(self.examples[labels[owner]], Example(ranks[owner], by_shade, framed))
        if len(self.examples) > MOST_CONCEPTS:
            raise InputError(f"There are more than {MOST_CONCEPTS:,} labels, which is the limit.")
        self._most = min(self._most, limits().memory // EXAMPLE_BYTES // max(len(self.examples), 1))
        for examples in self.examples.values():
            while len(examples) > self._most:
                heapq.heappop(examples)

    def canvases(self, label: str) -> tuple[Float32Array, Float64Array, BoolArray]:
        """With `frames` and `framed`. Where either shade may be ink, the usual one is taken."""
        examples, dark = self.examples[label], self._darkness >= 0
        chosen = [example.shades.get(dark) or example.shades[not dark] for example in examples]
        pixels, frames = map(b"".join, zip(*chosen, strict=True))
        canvases = np.frombuffer(pixels, np.uint8).reshape(-1, CANVAS, CANVAS).astype(np.float32)
        framed = np.array([example.framed for example in examples])
        canvases /= 255
        return canvases, np.frombuffer(frames).reshape(-1, 3), framed


def train(data: Dataset, params: GlyphParams) -> State:
    collection = Collection(params)
    for batch in data:
        collection.add(batch.column("image").to_pylist(), batch.column("label").to_pylist())
    notes = list(_notes(collection, params))
    labels = sorted(collection.examples)
    if not labels:
        raise no_usable_rows(" ".join(notes))

    learning = parallel_map(partial(_learn_concept, collection, labels, params), range(len(labels)))
    with threadpool_limits(1):  # Each concept has a thread, so BLAS must start no more.
        concepts = list(track(learning, "Learning", lambda _: 1, "concept"))
    arrays = {
        name: np.concatenate([concept[name] for concept in concepts], _STYLE_AXES.get(name, 0))
        for name in concepts[0]
    }
    arrays["present"] = np.ascontiguousarray(arrays["present"])
    blot = max(covers.THINNEST_BLOT, int(arrays.pop("thickness").max()) + 2)
    priced = arrays.pop("canvases"), arrays.pop("frames")
    meta = {"labels": labels, "blot": blot, "edge_price": _edge_price(arrays, *priced)}
    return State(arrays, meta, notes=notes)


def _edge_price(arrays: Arrays, canvases: Float32Array, frames: Float64Array) -> float:
    """What an unknown glyph pays for each edge: well over what known ones usually do.

    Handwriting is drawn less exactly than print, and so needs more leeway.
    """
    recognizer = Recognizer(
        {name: frozen(array) for name, array in arrays.items()}, LEAST_EDGE_PRICE
    )
    step = len(canvases) // PRICED_EXAMPLES + 1
    canvases, frames = canvases[::step].copy(), frames[::step].copy()
    no_covers, owners = np.zeros(canvases.shape, np.bool_), np.arange(len(frames))
    crops = Crops(canvases, no_covers, frames, dark=np.zeros(len(frames), np.bool_), owners=owners)
    analysis = recognizer.analyze(crops, most=3)
    costs = (analysis.costs - POSE_COST) / np.maximum(analysis.edges, 1)
    return max(EDGE_LEEWAY * float(np.median(costs)), LEAST_EDGE_PRICE)


def _learn_concept(
    collection: Collection, labels: list[str], params: GlyphParams, concept: int
) -> Arrays:
    """The concept's share of the model's arrays, and a few canvases for `_edge_price`."""
    random = np.random.default_rng([params.seed, concept])
    canvases, frames, framed = collection.canvases(labels[concept])
    step = len(frames) * len(labels) // PRICED_EXAMPLES + 1
    poses = styles.find_poses(canvases)
    learned = styles.learn(lifted(canvases, poses), params.styles, params.components, random)
    # Without framed examples, the prior on a glyph's place in its image is too wide ever to count.
    mean, spread = np.zeros(POSE), np.eye(POSE)
    if framed.sum() >= FRAMED_EXAMPLES:
        places = styles.in_frames(poses[framed], frames[framed])
        mean = places.mean(axis=0)
        spread = np.cov(places.T) + np.diag((_LEAST_DEVIATIONS * mean[-1]) ** 2)
    return {
        "styles": np.array([style.images for style in learned]),
        "concepts": np.full(len(learned), concept),
        "shares": np.array([style.share for style in learned]),
        "present": np.concatenate([style.templates.present for style in learned], axis=-1),
        "absent": np.concatenate([style.templates.absent for style in learned]),
        "pose_means": mean[None],
        "pose_spreads": spread[None],
        "thickness": np.array([covers.thickness(canvases)]),
        "canvases": canvases[::step].copy(),
        "frames": frames[::step],
    }


def _notes(collection: Collection, params: GlyphParams) -> Iterator[str]:
    if collection.skipped:
        counts = (f"{what} ({count:,})" for what, count in sorted(collection.skipped.items()))
        yield f"Left out: {', '.join(counts)}."
    missing = sorted(set("".join(params.characters.split())) - set(collection.examples))
    if collection.fonts and missing:
        yield f"No font has these characters: {' '.join(missing[:40])}."
