"""A suffix array over tokens: how often any phrase occurs, where, and what a text copied."""
