import math
from datetime import UTC, datetime

import pytest

from gramline.reports.feeds.prometheus import render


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
