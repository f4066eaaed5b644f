"""Generated report tables: daily runs of a project that meets every turn of events.

On the last day a junk file raises an alert, the first model is held, and an export fails.
"""

import io
import json
from collections import defaultdict
from datetime import UTC, datetime, timedelta

import msgspec
import numpy as np
import pyarrow as pa
from PIL import Image

from gramline.core.pictures import Bars, Grid, Histogram, Images, Listing, Plot, Series
from gramline.evaluation.entropy.spectrum import Spectrum
from gramline.evaluation.entropy.table import EntropyOptions, Figure, word_figures
from gramline.reports.health.findings import Finding, Health, Remedy, command_in
from gramline.reports.tables.schemas import TABLES

START = datetime(2026, 1, 1, 2, tzinfo=UTC)
METRICS = {
    "bits_per_byte": (1.9, "Bits needed for each byte of text, unknown words included."),
    "perplexity": (240.0, "As uncertain as a choice among this many words."),
    "perplexity_known": (180.0, "Perplexity of the known words alone."),
    "oov_rate": (0.03, "The share of words that the model has never seen."),
}
WORDS = ["click here", "casino", "免费 下载", "اشترك الآن", "free", "$$$", "the", "of the", "is"]


def generate(days=8, models=3, name=str, text=str):
    """Every name passes through `name`, and all corpus text and messages through `text`."""
    history = _History(days, [name(f"model-{i}") for i in range(models)], name, text)
    for day in range(days):
        history.run(day)
    history.describe_corpora()
    history.assess()
    history.survey()
    return {t: pa.Table.from_pylist(history.rows[t], table.schema) for t, table in TABLES.items()}


class _History:
    def __init__(self, days, models, name, text):
        self.days, self.models, self.name, self.text = days, models, name, text
        self.crawl, self.reference = name("crawl"), name("reference")
        self.rows = defaultdict(list)
        self.random = np.random.default_rng(0)
        self.drawn = [msgspec.json.encode(p).decode() for p in pictures(name, text)]

    def add(self, table, **row):
        self.rows[table].append(row)

    def step(self, step, target, seconds, **more):
        seconds *= self.random.uniform(0.8, 1.2)
        row = {"step": step, "target": target, "seconds": seconds, "status": "done"} | more
        self.add("runs", run=f"run-{self.day}", flow="update", started=self.now, **row)
        self.now += timedelta(seconds=seconds)

    def source(self, day):
        return self.name(f"landing/crawl/{START + timedelta(day):%Y-%m-%d}.jsonl")

    def run(self, day):
        self.day, self.now, self.last = day, START + timedelta(day), day == self.days - 1
        if day == 0:
            self.ingest(self.reference, 0, self.name("landing/reference/books.txt"))
        self.ingest(self.crawl, day + 1, self.source(day))
        self.monitor()
        for position, model in enumerate(self.models):
            self.train(model, held=self.last and position == 0 and day > 0)
        failure = {"status": "failed", "error": self.text("out/clean: no space left on device.")}
        self.step("export", self.name("clean"), 4, rows=9000, **(failure if self.last else {}))

    def ingest(self, corpus, batch, source):
        kept, repeated = self.random.integers((8000, 300), (12_000, 900)).tolist()
        rejected = 900 if self.last else 20
        place = {"corpus": corpus, "batch": batch, "source": source}
        self.add(
            "batches",
            **place,
            arrived=self.now - timedelta(hours=1),
            ingested=self.now,
            rows_read=kept + repeated + rejected,
            rows_kept=kept,
            rows_duplicate=repeated,
            rows_rejected=rejected,
            bytes=kept * 400,
        )
        fates = [("ingest", "bad row", 20), ("c4", self.name("c4: lorem ipsum"), rejected - 20)]
        fates += [("deduplicate", "duplicate", repeated), ("kept", None, kept)]
        if corpus == self.crawl:
            fates += [
                ("export", self.name("failed: length(text) > 9"), 900),
                ("export", None, kept - 900),
            ]
            export = {"export": self.name("clean"), "corpus": corpus, "written": self.now}
            if not self.last:
                self.add(
                    "exports", **export, rows=9000 * batch, joined=9000, left=0, files=1, bytes=9
                )
        for position, (stage, reason, rows) in enumerate(fates):
            fate = {"stage": stage, "reason": reason, "rows": rows, "position": position}
            export = self.name("clean") if stage == "export" else None
            self.add("funnel", corpus=corpus, batch=batch, export=export, **fate)
        for line in range(min(rejected, 100)):
            reason = self.text("Not valid JSON." if line % 4 else "Not valid UTF-8.")
            row = self.text('{"content": "' + WORDS[line % len(WORDS)])
            self.add("rejects", **place, line=7 * line + 1, reason=reason, text=row)
        self.step("ingest", corpus, 3, rows=kept)

    def monitor(self):
        batch = {"corpus": self.crawl, "batch": self.day + 1}
        scorer = {"model": self.models[0], "version": max(self.day, 1)}
        for measure, usual in (("bits_per_byte", 1.9), ("oov_rate", 0.03), ("js_distance", 0.2)):
            self.add(
                "drift",
                **batch | scorer,
                monitor=self.name("watch"),
                source=self.source(self.day),
                measure=measure,
                value=usual * (1.6 if self.last else self.random.normal(1, 0.03)),
                reference=usual,
                threshold=usual * 1.2,
                alert=self.last,
                status="open" if self.last else None,
                measured=self.now,
            )
        for i, word in enumerate(WORDS):
            shares = (0.0001, 0.04 / (i + 1)) if i < 6 else (0.3 / i, 0.01)
            self.add(
                "moved",
                **batch,
                monitor=self.name("watch"),
                ngram=self.text(word),
                reference_share=shares[0],
                batch_share=shares[1],
                contribution=0.02 / (i + 1),
            )
        self.add("totals", **batch | scorer, log10_prob=-2.4e5 - 99 * self.day, tokens=1e5)
        self.step("monitor", self.name("watch"), 2)

    def train(self, model, held):
        version = {"model": model, "version": self.day + 1}
        kept_on = self.day == self.days - 2 and model == self.models[0]
        uses = {self.name("lm"): f"{self.models[0]}@1"} if model != self.models[0] else {}
        self.add(
            "versions",
            **version,
            corpus=self.crawl,
            kind=self.name("ngram"),
            created=self.now,
            status="held" if held else "promoted" if self.last or kept_on else "superseded",
            parameters=json.dumps({"order": 5, "tokenizer": self.name("word"), "by": None}),
            inputs=json.dumps({"batches": [[1, self.day + 1]], "uses": uses}),
            rows=9600 * (self.day + 1),
            size=2_000_000 * (self.day + 1),
            seconds=12.5,
            notes=self.text("Order 5 had too few counts, so default discounts were used."),
        )
        self.step("train", model, 12 + self.day / 20, rows=9600 * (self.day + 1))
        self.measure(version, 1.2 if held else 1 + 0.2 / (self.day + 2) ** 0.5)
        self.step("evaluate", model, 2)
        change = 0.21 if held else -0.05 / (self.day + 1)
        compared = {"difference": change, "low": change - 0.004, "high": change + 0.004}
        self.add(
            "decisions",
            model=model,
            decided=self.now,
            champion=self.day or None,
            challenger=self.day + 1,
            action="hold" if held else "promote",
            gated=self.day > 0,
            metric="bits_per_byte" if self.day else None,
            reason=self.text("It is 11% worse on held-out rows." if held else "It is no worse."),
            **(compared if self.day else {}),
        )
        self.step("promote", model, 1)
        for i in range(1, 16):
            step = {"iteration": i, "objective": -4 - 3 / i**2, "seconds": 0.8}
            self.add("training", **version, phase=self.name("em"), **step)
        # Only the newest versions' pictures are ever drawn, so older ones get one each.
        for position, picture in enumerate(self.drawn[: None if self.day > self.days - 3 else 1]):
            self.add("pictures", **version, position=position, picture=picture)
        self.cut(version | {"corpus": self.crawl})

    def measure(self, version, level):
        slices = [f"file={self.source(day)}" for day in range(self.day + 1)[-20:]]
        slices += [self.name(f"language={language}") for language in ("en", "中文", "العربية")]
        for metric, (usual, meaning) in METRICS.items():
            for part in ("all", *slices):
                spread = 0.004 if part == "all" else 0.03
                value = usual * level * self.random.normal(1, spread)
                self.add(
                    "metrics",
                    **version,
                    corpus=self.crawl,
                    split="test",
                    slice=part,
                    metric=metric,
                    value=value,
                    low=value * (1 - 3 * spread),
                    high=value * (1 + 3 * spread),
                    n=200 * (self.day + 1) if part == "all" else 200,
                    higher_is_better=False,
                    meaning=self.name(meaning),
                    main=metric == "bits_per_byte",
                    measured=self.now,
                )
            estimate = {"value": usual * level, "low": 0.99 * usual * level, "high": usual * 1.3}
            place = {"corpus": self.crawl, "split": "test", "metric": metric}
            self.add("comparisons", **version, **place, **estimate, n=200, measured=self.now)

    def survey(self):
        for export, stage in ((None, "c4"), (self.name("clean"), "export")):
            place = {"corpus": self.crawl, "export": export, "stage": stage}
            quote = {"batch": 1, "text": self.text("Lorem\nipsum"), "url": self.text("a.example")}
            reason = self.name("failed: length(text) > 9" if export else "c4: lorem ipsum")
            self.add("examples", **place, **quote, reason=reason, detail=self.text("item"))
            place["threshold"] = self.name("min_sentences")
            rule = {"measure": self.name("Sentences"), "passes": ">=", "cut": 5}
            self.add("thresholds", **place, **rule, rows=900, failing=500, failing_alone=50)
            for value in range(1, 10):
                counts = {"passing": 100 * (value >= 5), "failing": 100 * (value < 5)}
                self.add("distributions", **place, **counts, low=value - 0.5, high=value + 0.5)
            for value in (4, 5):
                self.add("examples", **place, **quote, value=value, passed=value >= 5)
        self.add("tallies", corpus=self.crawl, subject="language", value="en", rows=9, kept=8)
        for subject in ("domain", "boilerplate", "benchmark"):
            self.add(
                "tallies", corpus=self.crawl, subject=subject, value=self.text("a" * 99), rows=9
            )

    def cut(self, place):
        edges = np.geomspace(20, 9000, 41).tolist()
        for i in range(40):
            row = {"low": edges[i], "high": edges[i + 1], "count": int(900 / 1.02 ** (i - 17) ** 2)}
            self.add("histograms", **place, score="perplexity", **row)
        for bucket, cut, example in (
            ("head", 190, "The committee will meet again on Tuesday to agree the budget."),
            ("middle", 370, "委员会将于星期二再次开会，商定明年的预算。"),
            ("tail", None, "اضغط هنا للحصول على 50 جائزة مجانية الآن!"),
        ):
            example = {"example": self.text(example), "example_score": 0.7 * (cut or 2000)}
            self.add("buckets", **place, bucket=bucket, cut=cut, **example)

    def assess(self):
        def finding(kind, title, *words, **more):
            remedies = [Remedy("To settle it", [command_in("/srv/news", *words)])]
            return Finding(kind=kind, id=kind, title=title, remedies=remedies, **more)

        error, model = self.rows["runs"][-1]["error"], self.models[0]
        alerted = {"corpus": self.crawl, "batches": [self.days]}
        findings = [
            finding("failed", "The export step failed", "run", step="export", message=error),
            finding("alert", f"{self.source(self.day)} is odd", "acknowledge", **alerted),
        ]
        if self.days > 1:
            held = {"model": model, "version": self.days, "message": self.text("It is worse.")}
            findings.append(
                finding("held", f"{model} is held", "promote", f"{model}@{self.days}", **held)
            )
        health = Health(project="News", path="/srv/news", findings=findings)
        self.rows |= health.table_rows()
        self.rows["health"][0]["last_run"] = self.now

    def describe_corpora(self):
        for corpus, slope in ((self.crawl, 1.0), (self.reference, 1.1)):
            counts = (2e5 / np.arange(1, 50_000) ** slope).astype(np.int64) + 1
            figures = list(word_figures(Spectrum.of(counts), EntropyOptions()))
            for n in range(1, 6):
                metric, bits = "held_out_bits_per_character", slope * (2 + 1 / n)
                figures.append(Figure(metric, bits, "estimate", order=n))
                figures.append(Figure(f"{metric}_by_size", bits, "estimate", size=4000 * 4**n))
            for figure in figures:
                self.add("entropy", corpus=corpus, measured=self.now, **figure._asdict())


def pictures(name=str, text=str):
    """One of each class."""
    random, png = np.random.default_rng(0), io.BytesIO()
    Image.radial_gradient("L").resize((28, 28)).save(png, "PNG")
    turn = np.linspace(0, 2 * np.pi, 60)
    series = []
    for i in range(3):
        x, y = random.normal([[3 * i], [i % 2 * 3]], 0.7, (2, 150)).tolist()
        ring = (3 * i + 1.5 * np.cos(turn)).tolist(), (i % 2 * 3 + 1.5 * np.sin(turn)).tolist()
        series.append(Series(name=name(f"cluster {i}"), x=x, y=y))
        series.append(Series(name=name(f"cluster {i}"), x=ring[0], y=ring[1], line=True))
    words = [text(word) for word in WORDS]
    return [
        Histogram(
            title=name("Scores"),
            caption=name("Held-out rows, by their score."),
            x_label=name("score"),
            edges=[0, 1, 2, 3, 4, 5],
            counts=[3, 40, 90, 25, 4],
            marks={name("median"): 2.4},
        ),
        Plot(title=name("Clusters"), x_label=name("length"), y_label=name("wait"), series=series),
        Bars(title=name("Weights"), labels=[name("news"), name("web")], values=[0.7, -0.2]),
        Grid(
            title=name("Alignment"),
            rows=words,
            columns=words,
            values=np.eye(len(words)).tolist(),
            row_label=name("source"),
            column_label=name("target"),
            quotes_corpus=True,
        ),
        Listing(
            title=name("Topics"),
            header=[name("Share"), name("Words")],
            rows=[[0.61, " ".join(words)], [None, words[3]]],
            quotes_corpus=True,
        ),
        Images(
            title=name("Glyphs"),
            header=[name("Mean"), name("Sample")],
            labels=[name("o")],
            rows=[[png.getvalue()] * 2],
        ),
    ]
