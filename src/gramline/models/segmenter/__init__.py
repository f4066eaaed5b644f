"""Word segmentation for text that is written without spaces."""
