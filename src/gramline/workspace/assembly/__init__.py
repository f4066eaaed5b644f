"""Checks the sections of `gramline.toml` against each other, and makes the items of `items.py`."""
