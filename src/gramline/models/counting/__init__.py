"""Raw n-gram counts, as sorted runs that can be stored and merged."""

from gramline.models.counting.corpus import count
from gramline.models.counting.ngrams import NgramIds, ngram_counts, ngram_ids
from gramline.models.counting.runs import CountRun, merged
from gramline.models.counting.stored import counts_sql, merge_part, open_run, write_run

__all__ = [
    "CountRun",
    "NgramIds",
    "count",
    "counts_sql",
    "merge_part",
    "merged",
    "ngram_counts",
    "ngram_ids",
    "open_run",
    "write_run",
]
