"""Plain words for phases of training and for languages."""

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


def plain_phase(phase: str) -> str:
    """Under `by`, a phase of training starts with its group."""
    group, colon, name = phase.rpartition(": ")
    return f"{group}{colon}{_PHASES.get(name) or name[:1].upper() + name[1:]}"


def language_name(code: str) -> str:
    """Empty for all but the commonest."""
    return _LANGUAGES.get(code, "")
