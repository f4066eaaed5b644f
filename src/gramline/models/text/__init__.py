"""From strings to word ids: normalising, tokenising and vocabularies."""
