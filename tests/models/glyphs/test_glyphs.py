import io
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFont, ImageOps

import gramline
from gramline.demo.samples import glyphs
from gramline.demo.samples.glyphs import draw, png
from gramline.models.glyphs import framing
from gramline.models.glyphs.covers import best_rectangle, find_covers
from gramline.models.glyphs.images import decode
from gramline.models.glyphs.poses import CANVAS, SIDE, drawn, lifted


@pytest.fixture(scope="module")
def model():
    return gramline.train("glyphs", glyphs.rows(180, seed=0))


@pytest.fixture(scope="module")
def font(tmp_path_factory):
    path = tmp_path_factory.mktemp("fonts") / "font.ttf"
    path.write_bytes(ImageFont.load_default(10).font_bytes)
    return path


@pytest.fixture(scope="module")
def font_model(font):
    return gramline.train("glyphs", font, characters="EF=")


def answers(model, images, **options):
    rows = pa.table({"image": pa.array(images, pa.binary())})
    return model.apply(rows, **options)["predicted"].to_pylist()


def accuracy(model, change, labels="EF=HLT" * 5):
    random = np.random.default_rng(1)
    images = [change(draw(label, random), random) for label in labels]
    images = [image if isinstance(image, bytes) else png(image) for image in images]
    return np.mean(np.array(answers(model, images)) == list(labels))


def saved(image, format="PNG"):
    file = io.BytesIO()
    image.save(file, format)
    return file.getvalue()


def typeset(character, size=40):
    image = Image.new("L", (size * 8 // 5,) * 2, 255)
    font = ImageFont.load_default(size)
    ImageDraw.Draw(image).text((image.width / 2,) * 2, character, 0, font, anchor="mm")
    return np.array(image)


def gaussian(pixels, random):
    return pixels + random.normal(0, 60, pixels.shape)


def speckled(pixels, random):
    return np.where(random.random(pixels.shape) < 0.05, 255 - pixels, pixels)


@pytest.mark.parametrize("noise", [gaussian, speckled])
def test_e_f_and_equals_are_told_apart_under_noise(model, font_model, noise):
    assert accuracy(model, noise, "EF=" * 20) >= 0.95
    random = np.random.default_rng(2)
    images = [png(noise(typeset(label), random)) for label in "EF=" * 8]
    assert answers(font_model, images) == list("EF=" * 8)


def lower_bar_hidden(pixels, shade, random):
    rows = np.flatnonzero((pixels < 128).any(axis=1))
    columns = np.flatnonzero((pixels < 128).any(axis=0))
    height = rows[-1] - rows[0]
    patch = pixels[
        rows[-1] - height // 4 : rows[-1] + height // 5, columns[0] - 2 : columns[-1] + 4
    ]
    patch[:] = random.integers(256, size=patch.shape) if shade == "noise" else shade
    return png(pixels)


@pytest.mark.parametrize("shade", ["noise", 128, 0])
def test_an_e_whose_lower_bar_is_hidden_may_be_an_e_or_an_f(model, font_model, shade):
    random = np.random.default_rng(3)
    for recognizer, pixels in [
        (font_model, typeset("E")),
        *((model, draw("E", random)) for _ in range(4)),
    ]:
        assert recognizer.explain(png(pixels))["E"] > 0.95
        posterior = recognizer.explain(lower_bar_hidden(pixels, shade, random))
        assert min(posterior["E"], posterior["F"]) > 0.15
        assert posterior["E"] + posterior["F"] > 0.95


def transparent(pixels, shade):
    return saved(Image.fromarray(np.dstack([np.full_like(pixels, shade), 255 - pixels])))


CHANGES = {
    "inverted": lambda x, _: 255 - x,
    "faint": lambda x, _: 150 + x / 8,
    "large": lambda x, _: saved(Image.fromarray(x).resize((900, 900))),
    "small": lambda x, _: saved(Image.fromarray(x).resize((16, 16))),
    "in a corner": lambda x, _: np.pad(x, ((3, 90), (200, 0)), constant_values=255),
    "cropped": lambda x, _: x[np.ix_(*(slice_of(x, axis) for axis in (1, 0)))],
    "turned": lambda x, _: saved(Image.fromarray(x).rotate(12, Image.BICUBIC, fillcolor=255)),
    "colour": lambda x, _: saved(ImageOps.colorize(Image.fromarray(x), "navy", "gold"), "JPEG"),
    "16 bits": lambda x, _: saved(Image.fromarray(x.astype(np.uint16) * 257)),
    "1 bit": lambda x, _: saved(Image.fromarray(x > 128)),
    "black on clear": lambda x, _: transparent(x, 0),
    "white on clear": lambda x, _: transparent(x, 255),
}


def slice_of(pixels, axis):
    inked = np.flatnonzero((pixels < 128).any(axis=axis))
    return np.arange(inked[0], inked[-1] + 1)


@pytest.mark.parametrize("change", CHANGES)
def test_any_size_polarity_and_format_is_read(model, change):
    assert accuracy(model, CHANGES[change], "EF=HLT" * 3) > 0.94


def test_closely_cropped_images_can_be_learned_from():
    random = np.random.default_rng(4)
    labels = list("EF=HLT" * 12)
    images = [png(CHANGES["cropped"](draw(label, random), random)) for label in labels]
    model = gramline.train("glyphs", pa.table({"image": images, "label": labels}))
    assert accuracy(model, lambda x, _: x) > 0.9


def struck(pixels, random):
    image = Image.fromarray(pixels)
    angle = random.uniform(0.4, 1.2) + np.pi / 2 * random.integers(2)
    reach = 18 * np.array([np.cos(angle), np.sin(angle)])
    ImageDraw.Draw(image).line([*(16 - reach), *(16 + reach)], 0, 2)
    return np.array(image)


def curled(pixels, random):
    image, start = Image.fromarray(pixels), random.uniform(0, 360)
    ImageDraw.Draw(image).arc((3, 3, 29, 29), start, start + 120, 0, 2)
    return np.array(image)


def blotted(shade):
    def change(pixels, random):
        top, left = random.integers(4, 20, 2)
        pixels[top : top + 8, left : left + 8] = shade
        return pixels

    return change


@pytest.mark.parametrize("change", [struck, curled, blotted(0), blotted(128), blotted(255)])
def test_strokes_and_solid_patches_are_seen_through(model, change):
    assert accuracy(model, change) >= 0.85


def test_what_is_none_of_these_is_not_named(model, font_model):
    noise = np.random.default_rng(5).integers(256, size=(32, 32))
    images = [png(np.zeros((9, 9))), png(noise), *(png(typeset(letter)) for letter in "OXS@")]
    assert answers(font_model, images) == answers(model, images) == [None] * 6
    assert None not in answers(model, images[1:], strictness=0)
    # A W comes close to a slanted H with a stroke beside it.
    assert answers(model, [png(typeset("W")), png(typeset("H"))], strictness=1.3) == [None, "H"]


@given(st.integers(1, 70), st.integers(1, 70), st.floats(0, 1), st.integers(0, 99))
def test_any_image_gets_a_posterior(model, height, width, density, seed):
    pixels = 255 * (np.random.default_rng(seed).random((height, width)) < density**3)
    assert sum(model.explain(png(pixels)).values()) == pytest.approx(1, abs=0.01)


@given(st.integers(1, 40), st.integers(1, 40), st.integers(0, 99))
def test_a_grey_png_is_decoded_exactly_and_a_cut_one_is_refused(height, width, seed):
    pixels = np.random.default_rng(seed).integers(9, size=(height, width)).cumsum(1) % 256
    content = png(pixels)
    assert np.array_equal(decode(content), pixels)
    assert decode(content[:42]) is None


def test_an_answer_does_not_depend_on_the_other_rows(model, monkeypatch):
    images = glyphs.rows(12, seed=3, covered=0.5)["image"].to_pylist()
    images += [None, png(np.zeros((4, 4))), png(typeset("X")), b"?", png(typeset("L", 90))]
    monkeypatch.setattr(framing, "PIXELS_AT_ONCE", 5000)
    together = model.apply(pa.table({"image": images}))
    alone = [model.apply(together.select(["image"])[i : i + 1]) for i in range(len(images))]
    assert together == pa.concat_tables(alone)
    assert together["predicted"][-5:].to_pylist() == [None, None, None, None, "L"]


def test_any_images_can_be_learned_from():
    random = np.random.default_rng(7)
    shapes = [(1, 2), (2, 1), (3, 3), (1, 900), (28, 28), (40, 7), (300, 300)]
    images = [png(255 * (np.arange(np.prod(shape)).reshape(shape) == 1)) for shape in shapes]
    images += [png(random.integers(256, size=shape)) for shape in shapes]
    rows = pa.table({"image": images, "label": list("abcdefghijklmn")})
    model = gramline.train("glyphs", rows, components=2)
    assert all(np.isfinite(array).all() for array in model.state.arrays.values())
    assert np.isfinite(model.apply(rows)["probability"]).all()


@given(st.integers(0, 999))
def test_the_best_rectangle_is_that_of_brute_force(seed):
    gains = np.float32(np.random.default_rng(seed).integers(-12, 10, (CANVAS, CANVAS)))
    box, above = np.zeros(4, np.int64), np.empty((CANVAS + 1, CANVAS // 8, 8), np.float32)
    sums = np.pad(gains.cumsum(0).cumsum(1), (1, 0))
    bands = (sums[None] - sums[:, None])[np.triu_indices(CANVAS + 1, 1)]
    best = np.triu(bands[:, None, :] - bands[:, :, None]).max()
    assert best_rectangle(gains, 0.0, box, above) == pytest.approx(best)
    assert gains[box[0] : box[1], box[2] : box[3]].sum() == pytest.approx(best)


@pytest.mark.parametrize("levels", [2, 256])
def test_a_patch_of_noise_is_found_to_within_a_row(levels):
    random = np.random.default_rng(6)
    canvas = np.float32(1 - draw("T", random) / 255)
    assert not find_covers(canvas[None], 7).any()
    canvas[14:28, 5:19] = random.integers(levels, size=(14, 14)) / (levels - 1)
    cover = find_covers(canvas[None], 7)[0]
    assert cover[14:28, 5:19].sum() >= 14 * 13
    assert cover.sum() <= 14 * 15


def test_a_pose_moves_a_point_as_its_formula_says():
    glyph, pose = np.zeros((1, SIDE, SIDE), np.float32), np.array([2, -1, 1.2, 0.3, -0.1, 0.9])
    glyph[0, 8:12, 16:20] = 1  # Centred on u = 4, v = -4.
    canvas, steps = drawn(glyph, pose[None]), np.arange(CANVAS) - (CANVAS - 1) / 2
    centre = [canvas[0].sum(axis) @ steps / canvas.sum() for axis in (0, 1)]
    assert centre == pytest.approx([2 + 4.8 - 1.2, -1 - 0.4 - 3.6], abs=0.05)
    assert lifted(canvas, pose[None])[0, 9:11, 17:19].min() > 0.9


def test_what_cannot_be_learned_from_is_counted(font):
    rows = glyphs.rows(12).to_pylist()
    rows += [{"image": b"no image", "label": "E"}, {"image": rows[0]["image"][:60], "label": "E"}]
    rows += [{"image": png(np.zeros((5, 5))), "label": "E"}, {"image": font.read_bytes()[:99]}]
    rows += [{"image": font.read_bytes()}]
    model = gramline.train("glyphs", pa.Table.from_pylist(rows), characters="X 字", components=2)
    assert model.labels == sorted("EF=HLTX")
    assert model.notes == [
        "Left out: blank images (1), damaged fonts (1), files that are not images (2).",
        "No font has these characters: 字.",
    ]
    found = model.apply(pa.table({"image": [b"no image"]}))
    assert found["probability"].to_pylist() == [None]


def test_a_label_that_the_model_lacks_counts_as_wrong(font_model):
    rows = pa.table({"image": [png(typeset("E")), png(typeset("X"))], "label": ["E", "X"]})
    assert font_model.evaluate(rows)["value"][0].as_py() == 0.5


def test_folders_are_learned_and_reasoning_is_drawn(cli, tmp_path):
    for number, row in enumerate(glyphs.rows(24).to_pylist()):
        (tmp_path / "images" / row["label"]).mkdir(parents=True, exist_ok=True)
        (tmp_path / "images" / row["label"] / f"{number}.png").write_bytes(row["image"])
    (tmp_path / "new.png").write_bytes(png(typeset("H")))
    cli("train", "glyphs", "images", "--out", "model", cwd=tmp_path)
    options = "--reasoning", "--reasoning-folder", tmp_path / "why", "--out", "found.parquet"
    cli("apply", "model", "new.png", *options, cwd=tmp_path)
    (found,) = pq.read_table(tmp_path / "found.parquet").to_pylist()
    assert found["predicted"] == "H"
    gramline.load(tmp_path / "model").explain(tmp_path / "new.png", tmp_path / "why.png")
    picture = (tmp_path / "why.png").read_bytes()
    assert picture == found["reasoning"] == Path(found["reasoning_file"]).read_bytes()
    assert Image.open(tmp_path / "why.png").height > 300


@pytest.mark.parametrize(
    ("name", "clean", "occluded"), [("digits", 0.95, 0.85), ("letters", 0.96, 0.8)]
)
def test_real_glyphs_clean_and_occluded(data, name, clean, occluded):
    model = gramline.train("glyphs", data / f"glyphs/{name}.train.parquet")
    for part, least in (("test", clean), ("occluded", occluded)):
        rows = pq.read_table(data / f"glyphs/{name}.{part}.parquet")
        assert model.evaluate(rows)["value"][0].as_py() >= least
