"""Mixtures of Gaussians, fitted by EM, over numeric columns or projected documents."""
