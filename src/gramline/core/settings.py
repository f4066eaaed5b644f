"""Typed settings. One class gives the TOML keys, the command-line options and the reference."""

import re
from collections.abc import Mapping
from functools import cache
from types import UnionType
from typing import Annotated, Any, NamedTuple, Self, Union, get_args, get_origin

import msgspec

from gramline.core.errors import InputError, unknown


def about(description: str, **bounds: Any) -> msgspec.Meta:
    """Documents a setting: `order: Annotated[int, about("Longest n-gram.", ge=1)] = 5`."""
    return msgspec.Meta(description=description, **bounds)


def file_about(description: str, companion: str = "") -> msgspec.Meta:
    """Documents a setting that names a file, whose content is part of a version's identity.

    So is that of the file beside it with the extension `companion`, if there is one.
    """
    return msgspec.Meta(description=description, extra={"companion": companion})


class Setting(NamedTuple):
    name: str
    type: Any
    default: Any
    description: str
    is_file: bool
    companion: str = ""  # See `file_about`.

    def accepts(self, wanted: type) -> bool:
        """Whether the type is `wanted` or a union with it, whatever its item types."""
        is_union = get_origin(self.type) in (Union, UnionType)
        options = get_args(self.type) if is_union else [self.type]
        bare = [_split_annotation(option)[0] for option in options]
        return any((get_origin(option) or option) is wanted for option in bare)


def _split_annotation(annotation: Any) -> tuple[Any, ...]:
    """A type, and what `about` says of it."""
    if get_origin(annotation) is Annotated:
        return get_args(annotation)[:2]
    return annotation, msgspec.Meta()


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The base of every class of settings. Subclasses repeat `frozen=True, kw_only=True`."""

    @classmethod
    @cache
    def describe(cls) -> dict[str, Setting]:
        settings = {}
        for field in msgspec.structs.fields(cls):
            value_type, meta = _split_annotation(field.type)
            default = field.default
            if field.default_factory is not msgspec.NODEFAULT:
                default = field.default_factory()
            settings[field.name] = Setting(
                field.name,
                value_type,
                default,
                meta.description or "",
                is_file=bool(meta.extra),
                companion=(meta.extra or {}).get("companion", ""),
            )
        return settings

    @classmethod
    def parse(cls, values: Mapping[str, Any], what: str = "setting") -> Self:
        """Checks and converts values from TOML, Python, or the command line's strings."""
        known = cls.describe()
        plain = {}
        for key, value in values.items():
            setting = known.get(key.replace("-", "_"))
            if setting is None:
                raise unknown(what, key, known)
            plain[setting.name] = _plain(setting, value)
        try:
            return msgspec.convert(plain, cls, strict=False)
        except msgspec.ValidationError as error:
            raise _explain(str(error), plain, known) from None

    def to_dict(self) -> dict[str, Any]:
        """The values as JSON would give them back."""
        return dict(msgspec.json.decode(msgspec.json.encode(self)))


def _plain(setting: Setting, value: Any) -> Any:
    """The value in the built-in types that msgspec converts from."""
    if setting.is_file and value is not None:
        return str(value)
    for option in (setting.type, *get_args(setting.type)):
        if isinstance(value, dict) and isinstance(option, type) and issubclass(option, Settings):
            return option.parse(value, f"key of {setting.name},").to_dict()
    if hasattr(value, "tolist"):
        value = value.tolist()
    if (setting.accepts(list) or setting.accepts(tuple)) and not setting.accepts(str):
        if isinstance(value, str):
            return value.replace(",", " ").split()
        if isinstance(value, int | float):
            return [value]
    return value


def _explain(problem: str, values: Mapping[str, Any], known: Mapping[str, Setting]) -> InputError:
    """Rewords an error of msgspec's, such as "Expected `int` >= 1 - at `$.order`"."""
    match = re.fullmatch(r"(.*) - at `\$\.(\w+).*`", problem, re.DOTALL)
    if not match:
        return InputError(problem.replace("Object missing required field", "Missing the setting"))
    problem, setting = match[1].replace("`", ""), known[match[2]]
    if problem.startswith("Invalid enum value"):
        problem = "Choose from: " + ", ".join(choices(setting.type))
    value = values[setting.name]
    return InputError(
        f"{setting.name} cannot be {value!r}. {problem}. {setting.description}".strip()
    )


def choices(annotation: Any) -> list[str]:
    """The literal strings that a type allows."""
    if isinstance(annotation, str):
        return [annotation]
    return [choice for argument in get_args(annotation) for choice in choices(argument)]
