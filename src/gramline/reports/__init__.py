"""The report tables, and the HTML page and the feeds that are made from them."""
