"""The report tables for other systems: PostgreSQL, Prometheus and webhooks."""
