"""From labelled images and fonts to the arrays that recognition reads."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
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
from gramline.models.glyphs.images import decode
from gramline.models.glyphs.params import GlyphParams
from gramline.models.glyphs.poses import CANVAS, lifted
from gramline.models.glyphs.recognition import Reader
from gramline.models.glyphs.views import Views, views_of

MOST_CONCEPTS = 4000
EXAMPLE_BYTES = 6000  # Of memory, with room for the work on it.
AT_ONCE = 500  # Images that one thread decodes.
PRICED_EXAMPLES = 200
EDGE_LEEWAY = 2.0
POSE_COST = 30.0  # About what any glyph pays for its pose.
LEAST_EDGE_PRICE = 0.6  # Leeway for fonts other than the few that were learned.
FRAMED_EXAMPLES = 10  # It takes this many to learn where a concept lies in its images.
# The least doubt about a pose, in pixels of a glyph at its own size.
_POSE_DOUBT = np.array([0.3, 0.3, 0.03, 0.04, 0.05, 0.03])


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
                own = self.examples.get(label, [])
                if len(own) < self._most or rank > own[0].rank:
                    wanted.append((content, label, rank))
        parts = [
            list(zip(*wanted[i : i + AT_ONCE], strict=True)) for i in range(0, len(wanted), AT_ONCE)
        ]
        seen = parallel_map(lambda part: views_of(map(decode, part[0]), None), parts)
        for part, (views, present) in zip(parts, seen, strict=True):
            self.skipped += {"files that are not images": int((~present).sum())}
            self.skipped += {"blank images": int(present.sum()) - len(set(views.owners))}
            self._keep(views, part[1], part[2], framed=True)

    def _add_font(self, content: bytes) -> None:
        characters: list[str] = []

        def pictures() -> Iterator[Float32Array]:
            for character, pixels in fonts.render(content, self._params.characters):
                characters.append(character)
                yield pixels

        try:
            views = views_of(pictures(), None)[0]
        except OSError:
            self.skipped["damaged fonts"] += 1
            return
        self._keep(views, characters, self._random.random(len(characters)).tolist(), framed=False)
        self.fonts += 1

    def _keep(
        self, views: Views, labels: Sequence[str], ranks: Sequence[float], framed: bool
    ) -> None:
        shades: dict[int, dict[bool, tuple[bytes, bytes]]] = defaultdict(dict)
        canvases = np.rint(views.canvases * 255).astype(np.uint8)
        for owner, dark, canvas, frame in zip(
            views.owners.tolist(), views.dark.tolist(), canvases, views.frames, strict=True
        ):
            shades[owner][dark] = canvas.tobytes(), frame.tobytes()
        for owner, own in shades.items():
            self._darkness += framed * (1 if next(iter(own)) else -1)
            heapq.heappush(self.examples[labels[owner]], Example(ranks[owner], own, framed))
        if len(self.examples) > MOST_CONCEPTS:
            raise InputError(f"There are more than {MOST_CONCEPTS:,} labels, which is the limit.")
        self._most = min(self._most, limits().memory // EXAMPLE_BYTES // max(len(self.examples), 1))
        for examples in self.examples.values():
            while len(examples) > self._most:
                heapq.heappop(examples)

    def canvases(self, label: str) -> tuple[Float32Array, Float64Array, BoolArray]:
        """With their frames. Where either shade may be ink, it is the one that most images use."""
        examples, usual = self.examples[label], self._darkness >= 0
        chosen = [own.shades.get(usual) or own.shades[not usual] for own in examples]
        pixels, frames = map(b"".join, zip(*chosen, strict=True))
        canvases = np.frombuffer(pixels, np.uint8).reshape(-1, CANVAS, CANVAS).astype(np.float32)
        framed = np.array([own.framed for own in examples])
        canvases /= 255
        return canvases, np.frombuffer(frames).reshape(-1, 3), framed


def learn(data: Dataset, params: GlyphParams) -> State:
    collection = Collection(params)
    for batch in data:
        collection.add(batch.column("image").to_pylist(), batch.column("label").to_pylist())
    notes = list(_remarks(collection, params))
    labels = sorted(collection.examples)
    if not labels:
        raise no_usable_rows(" ".join(notes))

    def learn_concept(concept: int) -> Arrays:
        random = np.random.default_rng([params.seed, concept])
        canvases, frames, framed = collection.canvases(labels[concept])
        few = slice(0, None, len(frames) * len(labels) // PRICED_EXAMPLES + 1)
        priced: Arrays = {"canvases": canvases[few].copy(), "frames": frames[few]}
        return _concept(concept, canvases, frames, framed, params, random) | priced

    learning = parallel_map(learn_concept, range(len(labels)))
    with threadpool_limits(1):  # Each concept has a thread, and BLAS's own would fight them.
        concepts = list(track(learning, "Learning", lambda _: 1, "concepts"))
    arrays = {
        name: np.concatenate([own[name] for own in concepts], axis=-1 if name == "present" else 0)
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
    reader = Reader({name: frozen(array) for name, array in arrays.items()}, LEAST_EDGE_PRICE)
    step = len(canvases) // PRICED_EXAMPLES + 1
    canvases, frames = canvases[::step].copy(), frames[::step].copy()
    clear, owners = np.zeros(canvases.shape, np.bool_), np.arange(len(frames))
    readings = reader.read(Views(canvases, clear, frames, owners < 0, owners), most=3)
    costs = (readings.costs - POSE_COST) / np.maximum(readings.edges, 1)
    return max(EDGE_LEEWAY * float(np.median(costs)), LEAST_EDGE_PRICE)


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
        listed = ", ".join(
            f"{what} ({count:,})" for what, count in sorted(collection.skipped.items())
        )
        yield f"Left out: {listed}."
    lacking = sorted(set("".join(params.characters.split())) - set(collection.examples))
    if collection.fonts and lacking:
        yield f"No font has these characters: {' '.join(lacking[:40])}."
