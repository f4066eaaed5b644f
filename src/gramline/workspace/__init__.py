"""A project's checked settings, its datasets and its SQL."""
