"""The published rule sets: Gopher's two, C4's and FineWeb's."""
