"""Plain words for the names that the tables use. The page gives those second."""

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
_PHASES = {
    "characters": "Learning where words end",
    "diagonal": "Learning links that keep the word order",
    "em": "Fitting the model",
    "exchange": "Moving words between classes",
    "hmm": "Learning links, and the jumps between them",
    "ibm": "Learning which words translate which",
    "tuning": "Tuning the weights",
}
_LANGUAGES = {
    "ar": "Arabic",
    "bg": "Bulgarian",
    "bn": "Bengali",
    "ca": "Catalan",
    "cs": "Czech",
    "da": "Danish",
    "de": "German",
    "el": "Greek",
    "en": "English",
    "es": "Spanish",
    "et": "Estonian",
    "fa": "Persian",
    "fi": "Finnish",
    "fr": "French",
    "he": "Hebrew",
    "hi": "Hindi",
    "hr": "Croatian",
    "hu": "Hungarian",
    "id": "Indonesian",
    "it": "Italian",
    "ja": "Japanese",
    "ko": "Korean",
    "la": "Latin",
    "lt": "Lithuanian",
    "lv": "Latvian",
    "ms": "Malay",
    "nb": "Norwegian",
    "nl": "Dutch",
    "no": "Norwegian",
    "pl": "Polish",
    "pt": "Portuguese",
    "ro": "Romanian",
    "ru": "Russian",
    "sk": "Slovak",
    "sl": "Slovenian",
    "sr": "Serbian",
    "sv": "Swedish",
    "sw": "Swahili",
    "ta": "Tamil",
    "th": "Thai",
    "tr": "Turkish",
    "uk": "Ukrainian",
    "ur": "Urdu",
    "vi": "Vietnamese",
    "zh": "Chinese",
}


def plain_name(name: str) -> str:
    """Of a metric or a monitor's measure. Many, like `empty_rows`, need only their spaces."""
    return _NAMES.get(name) or _as_title(name.replace("_", " "))


def plain_phase(phase: str) -> str:
    """Under `by`, a phase of training starts with its group."""
    group, colon, name = phase.rpartition(": ")
    return f"{group}{colon}{_PHASES.get(name) or _as_title(name)}"


def language_name(code: str) -> str:
    """Empty for all but the commonest."""
    return _LANGUAGES.get(code, "")


def _as_title(words: str) -> str:
    return words[:1].upper() + words[1:]
