"""The HTML report and the feeds for dashboards, made from the report tables alone."""
