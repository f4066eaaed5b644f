"""Real rows for the report: which were dropped, where each cut falls, and what is common."""
