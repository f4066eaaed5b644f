"""ARPA files, the text form of backoff models that KenLM, SRILM and IRSTLM share."""

from gramline.models.ngram.arpa.cache import load_arpa

__all__ = ["load_arpa"]
