"""What people do to a store: promote, roll back, acknowledge, forget, query and free space."""
