"""The default monitor: is a new batch like the corpus's own earlier batches?"""
