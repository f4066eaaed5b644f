"""The cleaners that run one rule set, or all four over one pass."""

from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.cleaning.contract import Cleaner, Outcome, reasons_from, with_added
from gramline.cleaning.cuts import Measured, Threshold
from gramline.cleaning.rules import signals
from gramline.cleaning.rules.signals import ByLanguage, Signals, Text
from gramline.cleaning.rules.thresholds import ENGLISH_STOP_WORDS, RULE_SETS, SIGNALS, settings_of
from gramline.core.arrays import Array, BoolArray
from gramline.models.common.language_codes import short_code, short_codes
from gramline.models.common.languages import identify

# Lists of keywords are often taken for Nigerian Pidgin, which would spare them the English rules.
_AS_ENGLISH = ["english", "English", "pcm"]
_SURE_OF_LANGUAGE = 0.3
# A text with this many of the English stop words, as this share of its tokens, is English.
_PLAIN_STOP_WORDS, _PLAIN_STOP_SHARE = 3, 0.04


class _Rules(Cleaner[Any]):
    rule_sets: ClassVar[tuple[str, ...]]

    def __init_subclass__(cls) -> None:
        cls.rule_sets = (cls.name,) if cls.name in RULE_SETS else tuple(RULE_SETS)
        cls.settings_type = settings_of(*cls.rule_sets)

    def clean(self, batch: pa.RecordBatch) -> Outcome:
        texts, settings = self.context.read(batch), self.settings
        text = Text.of(texts)
        stop_words, stop_share = signals.count_stop_words(text, ENGLISH_STOP_WORDS)
        found: Signals = {}
        lines = text.counted
        if "gopher-repetition" in self.rule_sets:
            found |= signals.gopher_repetition(text)
        if "gopher-quality" in self.rule_sets:
            found |= signals.gopher_quality(text, stop_words)
        if "c4" in self.rule_sets:
            more, lines = signals.c4(lines, settings)
            found |= more
        if "fineweb-quality" in self.rule_sets:
            found |= signals.fineweb_quality(lines, settings)

        plainly_english = (stop_words >= _PLAIN_STOP_WORDS) & (stop_share >= _PLAIN_STOP_SHARE)
        values = self._in_languages(found, text, batch, ~plainly_english)
        empty = np.diff(text.token_offsets) == 0
        reasons, details, measured = self._first_broken_rules(values, empty)
        if "c4" in self.rule_sets:
            # A dropped row keeps its text, so that people can see why it went.
            edited = pc.and_(reasons.is_null(), texts.is_valid())
            rest = pc.utf8_trim_whitespace(lines.lines.joined())
            batch = self.context.write(batch, pc.if_else(edited, rest, texts))
        if settings.signals:
            columns = {name: pa.array(each, from_pandas=True) for name, each in values.items()}
            batch = with_added(batch, columns)
        return Outcome(batch, reasons, details, measured=measured)

    def _in_languages(
        self, found: Signals, text: Text, batch: pa.RecordBatch, in_doubt: BoolArray
    ) -> dict[str, Array]:
        """Each signal as it is measured in each row's language."""
        matters = any(isinstance(signal, ByLanguage) for signal in found.values())
        languages = self._languages(batch, in_doubt & matters)
        values = {
            name: np.where(languages == "en", *signal) if isinstance(signal, ByLanguage) else signal
            for name, signal in found.items()
        }
        for language, listed in getattr(self.settings, "stop_words", {}).items():
            chosen = languages == short_code(language)
            values["stop_words"][chosen] = signals.count_stop_words(text, listed)[0][chosen]
        return values

    def _languages(self, batch: pa.RecordBatch, in_doubt: BoolArray) -> Array:
        """From the column `language`, or else identified. An unknown language counts as English."""
        languages = pa.nulls(len(batch), pa.string())
        if self.context.column(batch, "language"):
            languages = short_codes(self.context.read(batch, "language"))
        missing = pc.and_(languages.is_null(), in_doubt)
        if missing.true_count:
            identified = identify(self.context.read(batch).filter(missing), _SURE_OF_LANGUAGE)[0]
            languages = pc.replace_with_mask(languages, missing, identified)
        codes = languages.fill_null("en").to_numpy(zero_copy_only=False)
        return np.where(np.isin(codes, _AS_ENGLISH), "en", codes)

    def _first_broken_rules(
        self, found: dict[str, Array], empty: BoolArray
    ) -> tuple[pa.Array, pa.Array, list[Measured]]:
        """The first rule that each row breaks, the value of its signal, and all that was tried."""
        reasons, names, broken, values = ["empty"], ["words"], [empty], [np.zeros(len(empty))]
        measured = []
        for rule_set in self.rule_sets:
            prefix = "" if rule_set == self.name else f"{rule_set}: "
            for rule in RULE_SETS[rule_set]:
                value, bound = found[rule.signal], getattr(self.settings, rule.setting)
                measure = SIGNALS[rule.signal].partition(".")[0]
                threshold = Threshold(
                    rule.setting, measure, ">=" if rule.bound == "min" else "<=", bound
                )
                measured.append(Measured.of(threshold, value))
                broken.append(measured[-1].fails)
                reasons.append(prefix + rule.reason)
                names.append(rule.signal)
                values.append(value)
        codes = np.select(broken, range(1, len(broken) + 1)) * self.settings.drop
        value_texts = pa.array(np.select(broken, values).round(4)).cast(pa.string())
        details = pc.binary_join_element_wise(reasons_from(codes, names), value_texts, " = ")
        return reasons_from(codes, reasons), details, measured


class GopherRepetition(_Rules):
    """Drops documents that repeat their lines, paragraphs or phrases (Rae et al. 2021)."""

    name = "gopher-repetition"


class GopherQuality(_Rules):
    """Drops documents whose words and lines are not those of prose (Rae et al. 2021)."""

    name = "gopher-quality"


class C4(_Rules):
    """Removes short lines and notices, and drops code and stubs (Raffel et al. 2020)."""

    name = "c4"


class FineWebQuality(_Rules):
    """Drops documents of short, unpunctuated or repeated lines (Penedo et al. 2024)."""

    name = "fineweb-quality"


class FineWeb(_Rules):
    """All four rule sets, in FineWeb's order."""

    name = "fineweb"
