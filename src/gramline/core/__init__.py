"""What every layer shares: errors, settings, limits, threads, files and arrays."""
