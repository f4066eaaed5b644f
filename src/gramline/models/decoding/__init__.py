"""Speech decoding: CTC beam search under a language model."""
