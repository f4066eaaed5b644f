"""The report's markup, style and script."""
