"""The report tables for other systems: PostgreSQL and Prometheus."""
