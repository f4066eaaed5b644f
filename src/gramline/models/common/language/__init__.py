"""What language models share: their base class, and the trie of a backoff model."""
