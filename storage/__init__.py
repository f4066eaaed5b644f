"""Readers and writers of users' files, the store, and its SQL views."""
