"""Glyph recognition by analysis by synthesis (Yuille and Kersten 2006)."""
