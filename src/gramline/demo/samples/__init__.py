"""Rows for the demo. All but the standard library's documentation are generated."""
