"""What all records have in common."""

import msgspec


class Record(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """Fields that are added later need defaults, so that older stores keep opening."""
