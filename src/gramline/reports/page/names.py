"""Plain words for the stages of a funnel, for phases of training and for languages."""

from typing import NamedTuple

from gramline.reports.tables.fates import NOT_EXPORTED, OVER_BUDGET, SET_ASIDE
from gramline.workspace.conditions import FAILED

KEPT_TITLE = "Kept"
# Any other reason is a cleaner's, or an export's condition.
_OUR_REASONS = {
    "bad row": "Bad rows",
    "forgotten": "Forgotten",
    "forget: forgotten": "Forgotten",
    "discarded": "Discarded batches",
    "not cleaned yet": "Not cleaned yet",
    "clean: no input is left": "Nothing left after cleaning",
    "duplicate": "Duplicates",
    SET_ASIDE: "Set aside until someone decides",
    NOT_EXPORTED: "Not exported yet",
    OVER_BUDGET: "Over the budget",
}
_CLEANERS = {
    "html": "No text in the page",
    "language": "Other or unsure language",
    "classify": "Classifier's score",
    "gopher-repetition": "Repetitive text",
    "gopher-quality": "Not like prose",
    "c4": "Code and stubs",
    "fineweb-quality": "Short or repeated lines",
    "fineweb": "Quality rules",
    "boilerplate": "Only boilerplate",
    "blocklist": "On a blocklist",
    "decontaminate": "Holds a benchmark item",
    "where": "Fails a condition",
    "python": "Your function",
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


class Label(NamedTuple):
    title: str  # In plain words.
    source: str = ""  # The cleaner or the condition, as the project's settings have it.


def stage_label(stage: str, reason: str | None) -> Label:
    """All the reasons of one cleaner get the same label."""
    if reason is None:
        return Label(KEPT_TITLE)
    if reason in _OUR_REASONS:
        return Label(_OUR_REASONS[reason])
    if stage == "export":
        return Label(_CLEANERS["where"], reason.removeprefix(FAILED))
    return Label(_CLEANERS.get(stage, "Dropped"), stage)


def reason_label(stage: str, reason: str) -> Label:
    """Each reason of a cleaner, such as "fineweb: c4: curly bracket", gets its own label."""
    if reason in _OUR_REASONS or stage == "export":
        return stage_label(stage, reason)
    if stage in ("where", "python"):  # The rest of the reason is the user's own text.
        return Label(_CLEANERS[stage], reason.partition(": ")[2])
    source, _, rule = reason.rpartition(": ")
    return Label(rule[:1].upper() + rule[1:], source)


def plain_phase(phase: str) -> str:
    """Under `by`, a phase of training starts with its group."""
    group, colon, name = phase.rpartition(": ")
    return f"{group}{colon}{_PHASES.get(name) or name[:1].upper() + name[1:]}"


def language_name(code: str) -> str:
    """Empty for all but the commonest."""
    return _LANGUAGES.get(code, "")
