"""`repair`: mends mojibake, entities and control characters."""

from functools import partial
from typing import Annotated

import pyarrow as pa
import pyarrow.compute as pc

from gramline.cleaning.contract import Cleaner, Outcome
from gramline.cleaning.lines import rewrite, rewrite_lines
from gramline.core.settings import Settings, about
from gramline.models.text.tokenizer import composed

# How UTF-8 looks when it is read in another encoding. Only lines like these go to `ftfy`.
_MOJIBAKE = "|".join(
    [
        r"[Â-ô][\x{80}-¿€‚ƒ„…†‡ˆ‰Š‹ŒŽ‘’“”•–—˜™š›œžŸ�]|[ÂÃ] |[\x{80}-\x{9f}]",  # Windows-1252
        r"[ĂĹÄ][^\x00-\x7f]",  # Windows-1250
        r"вЂ|[ГВ][\x{a0}-¿]|[РС][^\x00-\x7f][РС][^\x00-\x7f]",  # Windows-1251
        r"[√¬][^\x00-\x7f]|‚Ä",  # Mac Roman
        r"├[^\x00-\x7f─]|ΓÇ",  # Code page 437
    ]
)
_CUT_SPACE = r"(?m)([a-z.,:;!?])Â$"  # Half of a no-break space, whose other half was trimmed.
_ENTITY = r"&#?[0-9A-Za-z]{1,24};"
_LIGATURE = r"[ﬀ-ﬆ]"
_LINE_BREAK = r"\r\n?|[\x0b\x0c\x{2028}\x{2029}]"
_TERMINAL_ESCAPE = r"\x1b\[[0-9;]*[A-Za-z]"
# Joiners and marks of direction stay, since Persian, Indic scripts and emoji need them.
_CONTROL = r"[\x00-\x08\x0e-\x1f\x7f-\x{9f}\x{ad}\x{206a}-\x{206f}\x{feff}\x{fff9}-\x{fffc}]"


class RepairSettings(Settings, frozen=True, kw_only=True):
    mojibake: Annotated[bool, about("Mend text that was read in the wrong encoding.")] = True
    entities: Annotated[bool, about("Turn entities such as &amp; into characters.")] = True
    controls: Annotated[
        bool, about("Remove control characters, and make every line break a line feed.")
    ] = True


class Repair(Cleaner[RepairSettings]):
    """Mends mojibake, entities and control characters, and composes accents (NFC)."""

    name = "repair"
    settings_type = RepairSettings

    def clean(self, batch: pa.RecordBatch) -> Outcome:
        import ftfy

        settings = self.settings
        config = ftfy.TextFixerConfig(
            unescape_html=settings.entities,
            fix_encoding=settings.mojibake,
            fix_c1_controls=settings.mojibake,
            remove_terminal_escapes=False,
            remove_control_chars=False,
            fix_line_breaks=False,
            fix_character_width=False,
            uncurl_quotes=False,
            explain=False,
        )
        suspect = f"{_MOJIBAKE}|{_ENTITY}|{_LIGATURE}"
        texts = self.context.read(batch)
        texts = rewrite_lines(texts, suspect, partial(ftfy.fix_text, config=config))
        if settings.mojibake:
            texts = rewrite(
                texts, _CUT_SPACE, lambda some: pc.replace_substring_regex(some, _CUT_SPACE, r"\1")
            )
        if settings.controls:
            texts = rewrite(texts, f"{_LINE_BREAK}|{_CONTROL}", _without_controls)
        return Outcome(self.context.write(batch, composed(texts)))


def _without_controls(texts: pa.Array) -> pa.Array:
    texts = pc.replace_substring_regex(texts, _LINE_BREAK, "\n")
    return pc.replace_substring_regex(texts, f"{_TERMINAL_ESCAPE}|{_CONTROL}", "")
