"""The report tables. Dashboards depend on them, so columns are only ever added."""

from typing import NamedTuple

import pyarrow as pa

_TYPES = {
    "text": pa.string(),
    "integer": pa.int64(),
    "number": pa.float64(),
    "boolean": pa.bool_(),
    "time": pa.timestamp("ms", "UTC"),
}


class Table(NamedTuple):
    row: str  # What one row stands for.
    columns: dict[str, tuple[str, str]]  # The type and meaning of each.

    @property
    def schema(self) -> pa.Schema:
        return pa.schema([(name, _TYPES[kind]) for name, (kind, _) in self.columns.items()])


_MODEL = {"model": ("text", "The model's name."), "version": ("integer", "Its version, from 1.")}
_CORPUS = {"corpus": ("text", "The corpus's name.")}
_BATCH = {"batch": ("integer", "The batch's number. A corpus `from` another has that one's.")}
_SOURCE = {"source": ("text", "The file that the batch came from.")}
_DAY = {"day": ("time", "The start of the rows' day, in UTC.")}
_MEASURED = {"measured": ("time", "When it was measured.")}
_GROUP = {"group": ("text", "The value of the buckets' `by` column, or null for all rows.")}
_EXPORT = {"export": ("text", "The export, or null for the corpus's own cleaners.")}
_TRAINED = {"trained": ("boolean", "Whether the version was trained on these rows.")}
_ESTIMATED = {"estimated": ("boolean", "Whether the counts are scaled up from a sample.")}
_THRESHOLD = {
    "stage": ("text", "A cleaner's name, or `export`."),
    "threshold": ("text", "The setting, or the comparison in SQL."),
}
_INTERVAL = {
    "low": ("number", "The lower end of the 95% interval."),
    "high": ("number", "The upper end of the 95% interval."),
}

TABLES = {
    "runs": Table(
        "step of a run",
        {
            "run": ("text", "The run's id in Prefect."),
            "flow": ("text", "`update`, `arrivals` for new files alone, or `serve` for a check."),
            "step": ("text", "Such as `ingest`, `count`, `train`, `evaluate` or `promote`."),
            "target": ("text", "The corpus, model, monitor or export."),
            "status": ("text", "`done`, `failed`, `refused` for wrong input, or `interrupted`."),
            "started": ("time", "When the step started."),
            "seconds": ("number", "How long it took."),
            "rows": ("integer", "How many rows it handled."),
            "error": ("text", "Why it failed or refused."),
            "file": ("text", "The file that it refused. Each has a row of its own."),
        },
    ),
    "health": Table(
        "project, so there is one",
        {
            "project": ("text", "The report's title."),
            "path": ("text", "What `--project` takes."),
            "headline": ("text", "`All is well`, or what is not."),
            "exit_status": ("integer", "0 if all is well, or the lowest other one in `findings`."),
            "last_run": ("time", "When the last run ended. With a `cron`, the last whole run."),
            "stale_at": ("time", "When the next run is overdue."),
        },
    ),
    "findings": Table(
        "thing that waits for a person",
        {
            "kind": ("text", "Such as `failed`, `alert` or `held`. The page on health lists them."),
            "id": ("text", "It stays the same for as long as the finding holds."),
            "exit_status": ("integer", "What it makes a run exit with. 0 is only a reminder."),
            "title": ("text", "What is the matter."),
            "detail": ("text", "More about it."),
            "message": ("text", "The error, or the gate's reason. It may quote a row."),
            "since": ("time", "When it was found. For a failure, when it last happened."),
            "step": ("text", "The step that failed."),
            "corpus": ("text", "The corpus of an alert."),
            "batches": ("text", "The numbers of an alert's batches, as a JSON list."),
            "model": ("text", "The model that it is about."),
            "version": ("integer", "The version that is held, or that should no longer serve."),
            "remedies": ("text", 'JSON: `[{"when": ..., "commands": [...]}, ...]`.'),
        },
    ),
    "batches": Table(
        "ingested batch",
        _CORPUS
        | _BATCH
        | _SOURCE
        | {
            "arrived": (
                "time",
                "Its latest rows' date, else its path's, else when it was ingested.",
            ),
            "ingested": ("time", "When it was ingested."),
            "rows_read": ("integer", "Rows kept, plus duplicates, plus rejects."),
            "rows_kept": ("integer", "Rows that models and exports see."),
            "rows_duplicate": ("integer", "Rows that repeat an earlier one."),
            "rows_rejected": (
                "integer",
                "Rows malformed, dropped, forgotten or discarded.",
            ),
            "bytes": ("integer", "Bytes read from the file."),
            "status": ("text", "`accepted`, `waiting` for an alert or a shard, or `discarded`."),
            "forgotten": ("integer", "How many of the rejected rows were forgotten."),
            "repeated": ("integer", "Rows that the file had brought before. They are not counted."),
            "lost": ("integer", "Rows that the file had brought before and no longer had."),
            "dropped": ("integer", "How many of the rejected rows were dropped by cleaners."),
        },
    ),
    "funnel": Table(
        "batch, stage and reason. Without the exports, a batch's rows add up to those read",
        _CORPUS
        | _BATCH
        | {
            "stage": ("text", "Where the rows ended: a cleaner's name, a step's, or `kept`."),
            "reason": ("text", "Why they were dropped there, or null for rows that were kept."),
            "rows": ("integer", "How many."),
            "bytes": ("integer", "About how much text that is."),
            "export": ("text", "For the stage `export`, which one."),
            "position": ("integer", "Sorts a corpus's or an export's rows in the order of work."),
        },
    ),
    "thresholds": Table(
        "numeric rule of a cleaner, or comparison in a condition",
        _CORPUS
        | _EXPORT
        | _THRESHOLD
        | {
            "measure": ("text", "What it measures."),
            "passes": ("text", "How a passing value stands to the cut: `>=`, `>`, `<=` or `<`."),
            "cut": ("number", "Where it cuts."),
            "rows": ("integer", "The rows that it was tried on."),
            "failing": ("integer", "Those that fail it."),
            "failing_alone": ("integer", "Those that fail no other threshold of its stage."),
        }
        | _ESTIMATED,
    ),
    "distributions": Table(
        "bin of the values that a threshold was tried on. The outermost bins take the extremes",
        _CORPUS
        | _EXPORT
        | _THRESHOLD
        | {
            "low": ("number", "The bin's lower edge."),
            "high": ("number", "The bin's upper edge."),
            "passing": ("integer", "Its rows that pass."),
            "failing": ("integer", "Its rows that fail."),
        },
    ),
    "examples": Table(
        "row that shows a reason for dropping, or lies next to a cut",
        _CORPUS
        | _EXPORT
        | _BATCH
        | {
            "stage": ("text", "As in `funnel`, or `monitor` for an open alert, or `buckets`."),
            "reason": ("text", "Why the row was dropped, if it was."),
            "threshold": ("text", "The threshold or bucket whose cut it is next to, if any."),
            "value": ("number", "What it measured there, or a duplicate's similarity."),
            "passed": ("boolean", "Whether it is on the good side of that cut."),
            "text": ("text", "The start of the row. Corpus text."),
            "url": ("text", "Its URL. Corpus text."),
            "detail": ("text", "More about the reason. It may be corpus text."),
            "original": ("text", "The start of the row that a duplicate repeats. Corpus text."),
            "model": ("text", "For `buckets`, the model."),
            "version": ("integer", "Its version."),
        }
        | _GROUP
        | _TRAINED,
    ),
    "tallies": Table(
        "common value in a corpus, up to 30 for each subject",
        _CORPUS
        | {
            "subject": ("text", "`language`, `domain`, `boilerplate`, `benchmark` or `blocklist`."),
            "value": ("text", "The language, domain, removed line, item or entry. Corpus text."),
            "rows": ("integer", "Rows that have it. For a line, how often it was removed."),
            "kept": ("integer", "For a language or a domain, the rows that the corpus keeps."),
        }
        | _ESTIMATED,
    ),
    "exports": Table(
        "time that an export changed",
        {"export": ("text", "The export's name.")}
        | _CORPUS
        | {
            "written": ("time", "When it changed."),
            "rows": ("integer", "The rows that it then had."),
            "joined": ("integer", "Rows that it did not have before."),
            "left": ("integer", "Rows that it had before, and no longer has."),
            "files": ("integer", "Its files."),
            "bytes": ("integer", "Their size."),
        },
    ),
    "days": Table(
        "day of a batch whose rows have dates",
        _CORPUS | _BATCH | _DAY | {"rows": ("integer", "Its stored rows, with their duplicates.")},
    ),
    "rejects": Table(
        "rejected row, up to 100 for each batch",
        _CORPUS
        | _BATCH
        | _SOURCE
        | {
            "line": ("integer", "Its line in the file."),
            "reason": ("text", "What is wrong with it."),
            "text": ("text", "The start of the row. Corpus text."),
        },
    ),
    "versions": Table(
        "trained version of a model",
        _MODEL
        | _CORPUS
        | {
            "kind": ("text", "The kind of model."),
            "created": ("time", "When it was trained."),
            "status": (
                "text",
                "`promoted`, `held`, `superseded`, `rolled back`, `revoked`, `discarded` with one "
                "of its batches, or `retired` once its model has left the project.",
            ),
            "parameters": ("text", "Its parameters, as a JSON object."),
            "inputs": (
                "text",
                'JSON: `{"batches": [[first, last], ...], "uses": {role: "name@version"}}`.',
            ),
            "rows": ("integer", "Rows that it was trained on."),
            "size": ("integer", "Bytes on disk."),
            "seconds": ("number", "How long training took."),
            "notes": ("text", "What to know about the fit, one note a line."),
        },
    ),
    "metrics": Table(
        "version, data, slice and metric",
        _MODEL
        | _CORPUS
        | {
            "split": ("text", "`test` for held-out rows, or `all` for an `evaluate_on` corpus."),
            "slice": ("text", "`all`, or `COLUMN=VALUE`. The column `file` is the source file."),
            "metric": ("text", "The metric's name."),
            "value": ("number", "Its value."),
        }
        | _INTERVAL
        | {
            "n": ("integer", "The rows behind it."),
            "higher_is_better": ("boolean", "Which way is better."),
            "meaning": ("text", "What it means, in plain words."),
            "main": ("boolean", "Whether it is the metric that the gate goes by."),
        }
        | _MEASURED,
    ),
    "comparisons": Table(
        "recent version and metric, on rows that are the same for all of a model's versions",
        _MODEL
        | _CORPUS
        | {
            "split": ("text", "`test` for held-out rows, or `all` for an `evaluate_on` corpus."),
            "metric": ("text", "The metric's name."),
            "value": ("number", "Its value."),
        }
        | _INTERVAL
        | {"n": ("integer", "The rows behind it.")}
        | _MEASURED,
    ),
    "decisions": Table(
        "decision about a version",
        {
            "model": _MODEL["model"],
            "decided": ("time", "When it was decided."),
            "champion": ("integer", "The version that was promoted before, if any."),
            "challenger": ("integer", "The version that was promoted, held or rolled back to."),
            "action": (
                "text",
                "`promote`, `hold`, `rollback`, `withdraw` from service, or `keep` the champion.",
            ),
            "gated": ("boolean", "Whether the two were compared."),
            "metric": ("text", "The metric that they were compared by."),
            "difference": ("number", "The challenger's value less the champion's."),
        }
        | _INTERVAL
        | {"reason": ("text", "Why, in a sentence.")},
    ),
    "training": Table(
        "iteration of training",
        _MODEL
        | {
            "phase": ("text", "The stage of training."),
            "iteration": ("integer", "The iteration within it, from 1."),
            "objective": ("number", "What training raises, such as the log-likelihood."),
            "seconds": ("number", "How long the iteration took."),
        },
    ),
    "entropy": Table(
        "estimate about a corpus as it now stands",
        _CORPUS
        | {
            "metric": ("text", "As `gramline entropy` names it."),
            "value": ("number", "Its value."),
            "label": ("text", "`exact`, `bound` or `estimate`."),
            "alpha": ("number", "The order of a Rényi, Tsallis or Hill figure."),
            "order": ("integer", "The n-gram order of a held-out figure."),
            "size": ("integer", "The data size of a held-out figure, or a Zipf point's rank."),
        }
        | _MEASURED,
    ),
    "drift": Table(
        "monitored batch and measure",
        {"monitor": ("text", "The monitor's name.")}
        | _CORPUS
        | _BATCH
        | _SOURCE
        | _MODEL
        | {
            "measure": ("text", "What was measured. The page on monitors lists them."),
            "value": ("number", "Its value on the batch."),
            "reference": ("number", "Its usual value."),
            "threshold": ("number", "The value that raises an alert. Null if it was not judged."),
            "alert": ("boolean", "Whether the value is past the threshold."),
            "status": (
                "text",
                "For an alert: `open`, `acknowledged`, `discarded`, `forgotten`, or `superseded` "
                "by what its file brought next.",
            ),
        }
        | _MEASURED,
    ),
    "moved": Table(
        "n-gram whose share moved most in a monitored batch",
        {"monitor": ("text", "The monitor's name.")}
        | _CORPUS
        | _BATCH
        | {
            "ngram": ("text", "One or two words. Corpus text."),
            "reference_share": ("number", "Its share of the earlier batches' n-grams."),
            "batch_share": ("number", "Its share of the batch's."),
            "contribution": ("number", "Its part of the Jensen-Shannon divergence, in bits."),
        },
    ),
    "totals": Table(
        "batch and day that a language model monitored or scored, over rows it did not train on",
        _MODEL
        | _CORPUS
        | _BATCH
        | {
            "log10_prob": ("number", "The sum of log10 probabilities."),
            "tokens": ("number", "Words and sentence ends. Perplexity is 10^(-log10_prob/tokens)."),
            "day": ("time", "The rows' day. Null if it is their batch's."),
        },
    ),
    "histograms": Table(
        "bin of the promoted version's scores on the corpus of its buckets, as that is now",
        _MODEL
        | _CORPUS
        | _GROUP
        | {
            "score": ("text", "The score's column, such as `perplexity`."),
            "low": ("number", "The bin's lower edge."),
            "high": ("number", "The bin's upper edge."),
            "count": ("integer", "Rows in the bin."),
        }
        | _TRAINED,
    ),
    "buckets": Table(
        "bucket of the promoted version",
        _MODEL
        | _CORPUS
        | _GROUP
        | {
            "bucket": ("text", "`head`, `middle` or `tail`."),
            "cut": ("number", "The worst score in the bucket. Null for the tail."),
            "example": ("text", "The start of a typical row. Corpus text."),
            "example_score": ("number", "That row's score."),
            "rows": ("integer", "The rows that it now has."),
        }
        | _TRAINED,
    ),
    "pictures": Table(
        "picture of a promoted version",
        _MODEL
        | {
            "position": ("integer", "Its place among the version's pictures."),
            "picture": ("text", "What to draw, as JSON. It may hold corpus text."),
        },
    ),
}
