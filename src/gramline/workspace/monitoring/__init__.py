"""What a monitor does with a corpus's stored batches."""
