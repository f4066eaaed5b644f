"""Plain words for metrics and for what monitors measure. Their names in tables come second."""

_NAMES = {
    "aer": "Alignment errors",
    "bits_per_byte": "Surprise for each byte",
    "bleu": "Word overlap with the reference",
    "broken": "Right words made wrong",
    "cer": "Wrong characters",
    "chrf": "Character overlap with the reference",
    "coverage": "Targets inside their intervals",
    "cross_entropy": "Surprise for each word",
    "f1": "Balance of precision and recall",
    "fixed": "Mistakes put right",
    "found": "Rows found whole",
    "log_likelihood": "Fit to the rows",
    "log_loss": "Surprise at the right label",
    "mae": "Average error",
    "mutual_information": "What a class tells of the next",
    "oov_rate": "Unknown words",
    "oov_recall": "Unknown words found",
    "overlap": "Text shared with the index",
    "perplexity_known": "Perplexity of known words",
    "r2": "Variation explained",
    "rejected": "Rows given no label",
    "rmse": "Typical error",
    "top_1_accuracy": "First suggestion right",
    "top_k_accuracy": "Any suggestion right",
    "wer": "Wrong words",
    "word_accuracy": "Words right",
    # What monitors measure.
    "disordered_rows": "Rows with jumbled words",
    "dropped_share": "Rows dropped by cleaners",
    "exported_share": "Rows exported",
    "garbled_rows": "Rows with broken characters",
    "js_distance": "Change in the use of words",
    "new_label": "Rows with a new label",
    "rejected_share": "Bad rows",
    "stuck_values": "Repeated values",
    "templated_rows": "Rows from a template",
    "unfamiliar_rows": "Rows of unfamiliar words",
    "wild_values": "Values far from the usual",
    "word_order": "Natural word order",
}


def plain_name(name: str) -> str:
    """Many, like `empty_rows`, need only their spaces."""
    return _NAMES.get(name) or name.replace("_", " ").capitalize()


def in_a_sentence(name: str) -> str:
    """Such as "typical error (rmse)". A name that is plain already stands alone."""
    plain = plain_name(name).lower()
    return plain if plain == name else f"{plain} ({name})"
