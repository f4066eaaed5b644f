"""What every layer shares: errors, limits, threads, kernels and the DuckDB connection."""
