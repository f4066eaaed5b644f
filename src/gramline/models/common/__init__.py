"""What several kinds of model share."""
