import json
import math
import shutil
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import pytest

from gramline.reports.feeds.prometheus import render

RULES = str(Path(__file__).parents[2] / "deploy/prometheus-rules.yaml")
START = datetime(2026, 1, 1, tzinfo=UTC)


def scraped(tables):
    """The samples as Prometheus's own client reads them."""
    parser = pytest.importorskip("prometheus_client.parser")
    families = parser.text_string_to_metric_families(render(tables))
    samples = [sample for family in families for sample in family.samples]
    assert all(sample.labels.pop("project") is not None for sample in samples)
    gauges = {(s.name.removeprefix("gramline_"), *s.labels.values()): s.value for s in samples}
    assert len(gauges) == len(samples), "Prometheus refuses a series that comes twice."
    return gauges


def test_gauges_say_how_the_project_stands(history):
    gauges = scraped(history)
    assert gauges["last_run_success", "update"] == 0
    assert gauges[("failing_steps",)] == gauges["open_alerts", "watch"] == 1
    assert (gauges["model_version", "model-0"], gauges["model_held", "model-0"]) == (7, 1)
    assert (gauges["model_version", "model-1"], gauges["model_held", "model-1"]) == (8, 0)
    assert gauges["corpus_rows", "crawl", "rejected"] == 7 * 20 + 900
    assert gauges["drift", "watch", "oov_rate"] == pytest.approx(0.03 * 1.6)
    started = datetime(2026, 1, 8, 2, tzinfo=UTC).timestamp()
    took = gauges["last_run_duration_seconds", "update"]
    assert gauges["last_run_timestamp_seconds", "update"] == pytest.approx(started + took, abs=0.01)


def test_the_series_do_not_multiply_with_time(generate, history):
    assert scraped(generate(days=3)).keys() == scraped(history).keys()


def test_any_name_and_any_number_can_be_read_back(tables_of):
    name, now = 'a "b"\\n\n中文', datetime.now(UTC)
    version = {"model": name, "version": 1, "corpus": "web"}
    measure = {"split": "test", "slice": "all", "metric": "m", "measured": now}
    gauges = scraped(
        tables_of(
            versions=[version | {"status": "promoted", "created": now}],
            metrics=[version | measure | {"value": math.inf, "low": math.nan}],
        )
    )
    assert gauges["model_metric", name, "web", "test", "m"] == math.inf
    assert math.isnan(gauges["model_metric_low", name, "web", "test", "m"])


def test_an_empty_store_has_nothing_failing(tables_of):
    assert scraped(tables_of())[("failing_steps",)] == 0


@pytest.fixture
def promtool():
    program = shutil.which("promtool") or pytest.skip("needs promtool, from Prometheus")

    def run(*arguments, text=None):
        done = subprocess.run([program, *arguments], input=text, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    return run


@pytest.fixture(scope="module")
def curated(history, tables_of):
    """Of 100 rows 80 are kept, then 10 of 100, and then 100 wait under an alert."""
    batches = [
        {"corpus": "web", "batch": number, "status": status, "rows_kept": kept}
        | {"rows_duplicate": 0, "rows_rejected": 100 - kept, "ingested": START}
        for number, status, kept in [(1, "accepted", 80), (2, "accepted", 10), (3, "waiting", 100)]
    ]
    fates = [
        (1, "kept", None, 80, None),
        (1, "c4", "c4: too short", 20, None),
        (2, "kept", None, 10, None),
        (2, "c4", "c4: too short", 90, None),
        (3, "kept", None, 100, None),
        (1, "export", None, 45, "best"),
        (1, "export", "where", 45, "best"),
    ]
    names = ("batch", "stage", "reason", "rows", "export")
    funnel = [{"corpus": "web"} | dict(zip(names, fate, strict=True)) for fate in fates]
    health = [{"project": 'The "daily"\nnews', "last_run": START, "stale_at": START}]
    made = tables_of(batches=batches, funnel=funnel, health=health)
    return history | {name: made[name] for name in ("batches", "funnel", "health")}


def test_keep_rates_come_from_the_funnel_and_leave_out_what_waits(curated):
    gauges = scraped(curated)
    assert (gauges["corpus_keep_ratio", "web"], gauges["corpus_last_keep_ratio", "web"]) == (
        0.45,
        0.1,
    )
    assert (gauges["corpus_rows", "web", "kept"], gauges["corpus_rows", "web", "waiting"]) == (
        90,
        100,
    )
    assert gauges["funnel_rows", "web", "c4"] == 110
    assert (gauges["export_rows", "best"], gauges["export_keep_ratio", "best"]) == (45, 0.5)


def test_promtool_accepts_the_gauges_and_the_rules(promtool, curated):
    promtool("check", "metrics", text=render(curated))
    promtool("check", "rules", RULES)


def test_the_rules_fire_on_the_gauges_of_a_project_in_trouble(promtool, curated, tmp_path):
    """Prometheus's own engine runs them. Its tests start at the epoch, so times are moved there."""
    series = []
    for line in render(curated).splitlines():
        name, _, value = line.rpartition(" ")
        if not line.startswith("#"):
            value = float(value) - START.timestamp() * ("timestamp" in name)
            series.append({"series": name, "values": f"{value}+0x80"})
    firing = {
        "GramlineFailing": 1,
        "GramlineWaitsForDecision": 2,
        "GramlineRunsStopped": 1,
        "GramlineNoArrivals": 1,
        "GramlineKeepRatioFell": 1,
    }
    samples = [{"labels": f'{{alertname="{name}"}}', "value": n} for name, n in firing.items()]
    query = {"expr": "count by (alertname) (ALERTS)", "eval_time": "72h", "exp_samples": samples}
    test = {"interval": "1h", "input_series": series, "promql_expr_test": [query]}
    path = tmp_path / "test.json"
    path.write_text(
        json.dumps({"rule_files": [RULES], "evaluation_interval": "1h", "tests": [test]})
    )
    promtool("test", "rules", path)
