"""Turning raw rows into training text."""
