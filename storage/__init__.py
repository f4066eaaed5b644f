"""Readers and writers of users' files, and the store."""
