"""N-gram language models with backoff: estimated by modified Kneser-Ney, or read from ARPA."""
