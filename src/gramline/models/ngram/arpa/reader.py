"""Reads an ARPA file without the cache of converted models, as the benchmarks do."""

from gramline.models.ngram.model import Ngram

read_arpa = Ngram.from_arpa
