"""A project's store: files that never change, and a ledger that says which of them count."""
