"""What is remembered equals what is worked out afresh."""

from itertools import accumulate
from random import Random

from gramline.core.memo import chained, each, remembered


def test_any_series_of_edits_gives_the_results_of_a_fresh_start():
    def scaled(factor, one, other):
        return factor * one - other

    def mixed(before, one, other):
        return hash((before, one, other))

    random, total = Random(0), remembered(sum)
    lists = [list(range(600))]
    for _ in range(300):
        values, factor = random.choice(lists[-5:]).copy(), random.choice([2, 3])
        at = random.choice([random.randrange(len(values)), len(values) - 1, len(values)])
        values[at : at + random.randrange(3)] = random.choices(range(9), k=random.randrange(4))
        others = [value % 3 for value in values]
        others[random.randrange(len(others))] += random.randrange(2)
        lists.append(values)
        rows = list(zip(values, others, strict=True))
        assert each(scaled, values, others, shared=(factor,)) == [scaled(factor, *r) for r in rows]
        fresh = accumulate(rows, lambda before, row: mixed(before, *row), initial=factor)
        assert chained(mixed, factor, values, others) == list(fresh)[1:]
        assert total(values) == sum(values)


def test_only_the_new_rows_are_worked_out():
    seen = []

    def noted(value):
        seen.append(value)

    each(noted, list(range(1000)))
    each(noted, list(range(1002)))
    assert seen == list(range(1002))
