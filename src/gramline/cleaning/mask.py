"""`mask`: replaces e-mail and IP addresses, and phone, card and bank numbers."""

from typing import Annotated, Literal

import pyarrow as pa

from gramline.cleaning.contract import Cleaner, Outcome, with_column
from gramline.cleaning.lines import rewrite_lines
from gramline.cleaning.personal import MASKS
from gramline.core.errors import unknown
from gramline.core.settings import Settings, about
from gramline.models.roles import Role, bind

Kind = Literal["email", "iban", "card", "ip", "phone"]


class MaskSettings(Settings, frozen=True, kw_only=True):
    only: Annotated[tuple[Kind, ...], about("What to replace.", min_length=1)] = (
        "email",
        "iban",
        "card",
        "ip",
        "phone",
    )
    columns: Annotated[
        tuple[str, ...], about("Columns to mask besides the text and any HTML.")
    ] = ()
    replacement: Annotated[
        str, about("What stands in its place. {KIND} becomes EMAIL, PHONE and so on.")
    ] = "[{KIND}]"


class Mask(Cleaner[MaskSettings]):
    """Replaces e-mail and IP addresses, and phone, card and bank numbers."""

    name = "mask"
    settings_type = MaskSettings

    def clean(self, batch: pa.RecordBatch) -> Outcome:
        if not self._columns(batch):
            self.context.read(batch)  # Explains that there is no text.
        for name in self.settings.columns:
            if not self.context.column(batch, name):  # Or a misspelt one would stay unmasked.
                raise unknown("column to mask,", name, batch.schema.names)
        return Outcome(self.conceal(batch))

    def conceal(self, dropped: pa.RecordBatch) -> pa.RecordBatch:
        for name in self._columns(dropped):
            texts = _strings(dropped, name)
            for kind, mask in MASKS.items():
                if kind in self.settings.only:
                    replacement = self.settings.replacement.replace("{KIND}", kind.upper())
                    texts = rewrite_lines(texts, mask.hint, mask.replacer(replacement))
            dropped = with_column(dropped, name, texts)
        return dropped

    def _columns(self, batch: pa.RecordBatch) -> list[str]:
        roles = ["text", "html", *self.settings.columns]
        pair = ["source", "target"]
        is_pair = all(self.context.column(batch, role) for role in pair)
        if is_pair and not self.context.column(batch, "text"):
            roles += pair
        return list(dict.fromkeys(filter(None, (self.context.column(batch, r) for r in roles))))


def _strings(batch: pa.RecordBatch, name: str) -> pa.Array:
    return bind(batch, [Role(name)], {}).column(0)
