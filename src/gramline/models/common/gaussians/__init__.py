"""Fitting a mixture of Gaussians by EM, for clustering and for the styles of glyphs."""
