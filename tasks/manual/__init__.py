"""What a person does by hand: promote, roll back, acknowledge, forget and collect garbage."""
