"""ARPA files, the text form of backoff models that KenLM, SRILM and IRSTLM share."""
