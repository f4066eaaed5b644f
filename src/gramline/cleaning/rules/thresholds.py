"""The published rules, in the order that they are tried. Each is a bound on a signal."""

from typing import Annotated, Any, Literal, NamedTuple

import msgspec

from gramline.core.settings import Settings, about


class Rule(NamedTuple):
    bound: Literal["min", "max"]
    signal: str
    default: float
    reason: str

    @property
    def setting(self) -> str:
        return f"{self.bound}_{self.signal}"


SIGNALS = {
    "repeated_paragraphs": "Share of paragraphs that repeat an earlier one.",
    "repeated_paragraph_characters": "Share of characters in repeated paragraphs.",
    "repeated_lines": "Share of lines that repeat an earlier one.",
    "repeated_line_characters": "Share of characters in repeated lines.",
    **{f"top_{n}gram": f"Share of characters in the commonest {n}-word phrase." for n in (2, 3, 4)},
    **{
        f"repeated_{n}grams": f"Share of characters in repeated {n}-word phrases."
        for n in range(5, 11)
    },
    "words": "Number of words. Punctuation alone is not one.",
    "word_length": "Mean length of a word, in English.",
    "other_word_length": "Mean length of a word, in any other language.",
    "hash_signs": "# signs for each token.",
    "ellipses": "Ellipses for each token.",
    "bullet_lines": "Share of lines that start with a bullet or a dash.",
    "ellipsis_lines": "Share of lines that end in an ellipsis.",
    "letter_words": "Share of tokens with a letter. Outside English, share of words.",
    "stop_words": "Different stop words, in a language that has a list of them.",
    "lorem_ipsum": 'Lines with "lorem ipsum".',
    "curly_brackets": 'Lines with "{".',
    "sentences": "Sentences in the lines that stay, in English.",
    "punctuated_lines": "Share of lines that end a sentence. Outside English, that hold one.",
    "short_lines": "Share of lines that are short.",
    "copied_characters": "Share of characters in lines that repeat an earlier one.",
    "line_breaks": "Line breaks for each token.",
}

GOPHER_REPETITION = [
    Rule("max", "repeated_paragraphs", 0.3, "repeated paragraphs"),
    Rule("max", "repeated_paragraph_characters", 0.2, "repeated paragraphs"),
    Rule("max", "repeated_lines", 0.3, "repeated lines"),
    Rule("max", "repeated_line_characters", 0.2, "repeated lines"),
    Rule("max", "top_2gram", 0.2, "one phrase dominates"),
    Rule("max", "top_3gram", 0.18, "one phrase dominates"),
    Rule("max", "top_4gram", 0.16, "one phrase dominates"),
    *(Rule("max", f"repeated_{n}grams", (20 - n) / 100, "repeated phrases") for n in range(5, 11)),
]
GOPHER_QUALITY = [
    Rule("min", "words", 50, "too few words"),
    Rule("max", "words", 100_000, "too many words"),
    Rule("min", "word_length", 3, "short words"),
    Rule("max", "word_length", 10, "long words"),
    Rule("min", "other_word_length", 2, "short words"),
    Rule("max", "other_word_length", 20, "long words"),
    Rule("max", "hash_signs", 0.1, "hash signs"),
    Rule("max", "ellipses", 0.1, "ellipses"),
    Rule("max", "bullet_lines", 0.9, "bullets"),
    Rule("max", "ellipsis_lines", 0.3, "ellipses"),
    Rule("min", "letter_words", 0.8, "too few letters"),
    Rule("min", "stop_words", 2, "too few stop words"),
]
C4 = [
    Rule("max", "lorem_ipsum", 0, "lorem ipsum"),
    Rule("max", "curly_brackets", 0, "curly bracket"),
    Rule("min", "sentences", 5, "too few sentences"),
]
FINEWEB_QUALITY = [
    Rule("min", "punctuated_lines", 0.12, "too few punctuated lines"),
    Rule("max", "short_lines", 0.67, "short lines"),
    Rule("max", "copied_characters", 0.01, "repeated lines"),
    Rule("max", "line_breaks", 0.3, "a list"),
]
RULE_SETS = {
    "gopher-repetition": GOPHER_REPETITION,
    "gopher-quality": GOPHER_QUALITY,
    "c4": C4,
    "fineweb-quality": FINEWEB_QUALITY,
}

ENGLISH_STOP_WORDS = ("the", "be", "to", "of", "and", "that", "have", "with")
_POLICY_PHRASES = (
    "terms of use",
    "privacy policy",
    "cookie policy",
    "uses cookies",
    "use of cookies",
    "use cookies",
)


def _setting(name: str, value_type: Any, default: Any, description: str, **bounds: Any) -> Any:
    return name, Annotated[value_type, about(description, **bounds)], default


_OTHER_SETTINGS = {
    "gopher-quality": [
        _setting(
            "stop_words",
            dict[str, tuple[str, ...]],
            {},
            "Stop words for each language. English has Gopher's eight unless it is named here.",
        )
    ],
    "c4": [
        _setting("min_line_words", int, 3, "Lines with fewer words go.", ge=0),
        _setting("longest_word", int, 1000, "Lines with a longer word go.", ge=1),
        _setting("line_phrases", tuple[str, ...], _POLICY_PHRASES, "Lines with one of these go."),
        _setting("javascript", bool, True, 'Lines with "javascript" go.'),
        _setting("citations", bool, True, "Marks such as [1] and [edit] go."),
        _setting("unpunctuated", bool, False, "Lines with no final punctuation go, as in C4."),
    ],
    "fineweb-quality": [_setting("short_line", int, 30, "The longest line that is short.", ge=0)],
}


def settings_of(*rule_sets: str) -> type[Settings]:
    """The class of settings for some rule sets: each threshold, and their other choices."""
    fields = [
        _setting("signals", bool, False, "Add each signal as a column."),
        _setting("drop", bool, True, "Drop the rows that break a rule."),
    ]
    for name in rule_sets:
        for rule in RULE_SETS[name]:
            fields.append(_setting(rule.setting, float, rule.default, SIGNALS[rule.signal], ge=0))
        fields += _OTHER_SETTINGS.get(name, [])
    return msgspec.defstruct("RuleSettings", fields, bases=(Settings,), frozen=True, kw_only=True)  # type: ignore[return-value]
