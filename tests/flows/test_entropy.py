"""A project's entropy table."""

import math
from collections import Counter

import pytest
from projects import CORPUS, MODEL


def test_word_figures_are_of_every_row_though_a_models_counts_are_reused(project):
    rows = [" ".join(f"w{(n * k) % 997}" for k in range(1, 9)) + f" u{n}" for n in range(900)]
    project.configure(CORPUS.replace("entropy = false", "") + MODEL)
    for start, stop in ((0, 600), (600, 900)):
        project.write(f"landing/{start}.txt", rows[start:stop])
        project.run()
        counts = Counter(" ".join(rows[:stop]).split())
        bits = -sum(n / counts.total() * math.log2(n / counts.total()) for n in counts.values())
        table = project.sql("SELECT metric, value FROM entropy").to_pylist()
        found = {row["metric"]: row["value"] for row in table}
        assert (found["tokens"], found["types"]) == (counts.total(), len(counts))
        assert found["unigram_entropy_bits"] == pytest.approx(bits)
