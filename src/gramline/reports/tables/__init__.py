"""The report tables: their columns, their stored rows and the SQL views over them."""
