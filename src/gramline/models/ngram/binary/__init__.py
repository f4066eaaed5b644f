"""KenLM's binary files, format version 5: probing hash tables, and tries."""
