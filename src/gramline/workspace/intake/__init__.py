"""From landing files to batches: what has arrived, reading it, and counting each delivery once."""
