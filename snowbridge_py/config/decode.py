"""Evaluated blocks to typed settings."""

import dataclasses
import keyword
import math
from collections.abc import Iterable
from decimal import Decimal
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from snowbridge_py.config.conversions import mismatch, to_bool, to_int, to_string
from snowbridge_py.config.nodes import Broken, Entry, Group, HclError, Position, Value
from snowbridge_py.config.problems import Problems
from snowbridge_py.connectors.object_stores.settings import Location
from snowbridge_py.support.settings import ConfigError, ConfigWarning, HttpUrl, OptionInfo, Settings
from snowbridge_py.support.spelling import did_you_mean, nearest

SettingsT = TypeVar("SettingsT", bound=Settings)

_TEXTS = (str, HttpUrl)
_UNSET_URL = "https://the-variable-is-not-set.invalid/"


class _ReportedError(Exception):
    """This value is unusable, and the reason is among the problems already, or may be a stand-in of a preview."""


def without_none(kind: Any) -> Any:
    if get_origin(kind) in (Union, UnionType):
        (kind,) = (member for member in get_args(kind) if member is not NoneType)
    return kind


def is_settings(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Settings)


def options_of(settings_class: type[Any]) -> dict[str, tuple[Any, dataclasses.Field[Any]]]:
    """Each option's type and declaration, by name. A keyword of Python is declared with a `_` after it."""
    hints, fields = get_type_hints(settings_class), dataclasses.fields(settings_class)
    return {_option_name(field.name): (without_none(hints[field.name]), field) for field in fields}


def _option_name(declared: str) -> str:
    return declared[:-1] if declared.endswith("_") and keyword.iskeyword(declared[:-1]) else declared


def is_required(field: dataclasses.Field[Any]) -> bool:
    return field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING


class Decoder:
    def __init__(self, problems: Problems, *, is_for_a_preview: bool = False) -> None:
        """A plugin that is only previewed needs neither its variables nor the options with which it would connect."""
        self._problems, self._is_for_a_preview = problems, is_for_a_preview
        self.has_stand_ins = False

    def settings(self, settings_class: type[SettingsT], value: Value, others: Iterable[str] = ()) -> SettingsT | None:
        """None if the options are unusable. `others` are names that the caller took out, to be suggested too."""
        try:
            return self._settings(settings_class, value, others)
        except HclError as error:
            self._problems.error(error.at, str(error))
        except _ReportedError:
            pass
        return None

    def report(self, error: ConfigError, block: Value) -> None:
        """File a plugin's complaint under the option that its path names, or the nearest block around it."""
        at, value = block.at, block
        for step in error.path:
            entries = value.content.entries if isinstance(value.content, Group) else []
            found = [entry for entry in entries if entry.name.lower() == str(step).lower()]
            if not found:
                break
            at, value = found[0].at, found[0].value
        (self._problems.warn if isinstance(error, ConfigWarning) else self._problems.error)(at, str(error))

    def only(self, entries: list[Entry]) -> Entry | None:
        """The first of entries that share a name. Any other is an error."""
        for extra in entries[1:]:
            self._problems.error(extra.at, f'"{extra.name}" is already set on line {entries[0].at.line}')
        return entries[0] if entries else None

    def _settings(self, settings_class: type[SettingsT], value: Value, others: Iterable[str] = ()) -> SettingsT:
        group = self._group(value)
        options = options_of(settings_class)
        known = [*options, *others]
        meant = {self._unknown(entry, known) for entry in group.entries if entry.name not in options}
        decoded: dict[str, Any] = {}
        usable = True
        for name, (kind, field) in options.items():
            if (entries := group.named(name)) and not self._can_do_without(kind, entries[0].value, field):
                try:
                    decoded[field.name] = self._option(kind, entries, field.metadata["info"])
                except _ReportedError:
                    # An optional group falls back to its default, so that checks on the rest still run.
                    usable = usable and is_settings(kind) and not is_required(field)
            elif is_required(field) or name in meant:
                usable = False
                if name not in meant:
                    self._problems.error(value.at, f'the option "{name}" is required')
        if not usable:
            raise _ReportedError
        settings = settings_class(**decoded)
        for error in settings.check():
            if self.has_stand_ins and not isinstance(error, ConfigWarning):
                raise _ReportedError
            self.report(error, value)
        return settings

    def _can_do_without(self, kind: Any, value: Value, field: dataclasses.Field[Any]) -> bool:
        """A text that is not set gets a stand-in instead of its default, so that the preview shows where it goes."""
        if not self._is_for_a_preview or is_required(field):
            return False
        self.has_stand_ins |= _is_unset(value)
        return bool(field.metadata["info"].only_connects or (_is_unset(value) and kind not in (*_TEXTS, Location)))

    def _stand_in(self, kind: Any, at: Position, info: OptionInfo) -> Any:
        self.has_stand_ins = True
        try:
            return self._value(kind, Value(_UNSET_URL if kind in _TEXTS else "unset", at), info)
        except HclError:
            raise _ReportedError from None

    def _unknown(self, entry: Entry, known: list[str]) -> str | None:
        kind = "block" if isinstance(entry.value.content, Group) else "option"
        self._problems.error(entry.at, f'unknown {kind} "{entry.name}"{did_you_mean(entry.name, known)}')
        return nearest(entry.name, known)

    def _option(self, kind: Any, entries: list[Entry], info: OptionInfo) -> Any:
        if get_origin(kind) is list and is_settings(item_kind := get_args(kind)[0]):
            repeated = [entry for entry in entries if isinstance(entry.value.content, Group)]
            if repeated == entries:
                return [self._entry(item_kind, entry, info) for entry in entries]
        self.only(entries)
        return self._entry(kind, entries[0], info)

    def _entry(self, kind: Any, entry: Entry, info: OptionInfo) -> Any:
        try:
            if entry.labels:
                raise HclError(entry.at, "this block takes no label")
            return self._value(kind, entry.value, info)
        except HclError as error:
            self._problems.error(error.at, f"{entry.name}: {error}")
            raise _ReportedError from None

    def _value(self, kind: Any, value: Value, info: OptionInfo) -> Any:
        if self._is_for_a_preview and _is_unset(value):
            return self._stand_in(kind, value.at, info)
        if isinstance(value.content, Broken):
            raise _ReportedError
        for variable in value.unset:
            if info.refuse_unset_env:
                raise HclError(value.at, f"the environment variable {variable} is not set")
            self._problems.warn(value.at, f'the environment variable {variable} is not set, so env() gives ""')
        if value.empty and info.refuse_unset_env:
            raise HclError(value.at, f"the environment variable {min(value.empty)} is empty")
        if is_settings(kind):
            return self._settings(kind, value)
        if kind is Any:
            return self._any(value, info)
        if get_origin(kind) is list:
            if not isinstance(value.content, list | None):
                if info.may_be_single:
                    return [self._value(get_args(kind)[0], value, info)]
                raise mismatch(value, "a list")
            return [self._value(get_args(kind)[0], item, info) for item in value.content or []]
        if get_origin(kind) is dict:
            return {} if value.content is None else self._map(kind, self._group(value), info)
        return _scalar(kind, value, info)

    def _any(self, value: Value, info: OptionInfo) -> Any:
        """As JSON would have it."""
        match value.content:
            case Group():
                return self._value(dict[str, Any], value, info)
            case list():
                return self._value(list[Any], value, info)
            case Decimal() as number:
                if math.isinf(float(number)):
                    raise HclError(value.at, "this number is out of range")
                return int(number) if number == int(number) else float(number)
        return value.content

    def _map(self, kind: Any, group: Group, info: OptionInfo) -> dict[Any, Any]:
        key_kind, value_kind = get_args(kind)
        decoded: dict[Any, Any] = {}
        first: dict[Any, Entry] = {}
        for entry in group.entries:
            key = None
            try:
                key = _from_text(key_kind, entry.name, entry.at)
                if first.setdefault(key, entry) is not entry:
                    self.only([first[key], entry])
            except HclError as error:
                self._problems.error(error.at, str(error))
            try:
                item = self._entry(value_kind, entry, info)
            except _ReportedError:
                continue
            if key is not None:
                decoded[key] = item
        return decoded

    def _group(self, value: Value) -> Group:
        if isinstance(value.content, Broken):
            raise _ReportedError
        if not isinstance(value.content, Group):
            raise mismatch(value, "a block or an object")
        return value.content


def _is_unset(value: Value) -> bool:
    return isinstance(value.content, Broken) or bool(value.unset)


def _scalar(kind: Any, value: Value, info: OptionInfo) -> Any:
    if kind is bool:
        return to_bool(value)
    if kind is int:
        number = to_int(value)
        if info.minimum is not None and number < info.minimum:
            raise HclError(value.at, f"must be at least {info.minimum}")
        if info.maximum is not None and number > info.maximum:
            raise HclError(value.at, f"must be at most {info.maximum}")
        return number
    text = to_string(value)
    if get_origin(kind) is not Literal:
        return _from_text(kind, text, value.at)
    if text not in (choices := get_args(kind)):
        listed = ", ".join(f'"{choice}"' for choice in choices)
        raise HclError(value.at, f"must be one of {listed}{did_you_mean(text, choices)}")
    return text


def _from_text(kind: Any, text: str, at: Position) -> Any:
    try:
        return text if kind is str else kind.from_text(text)
    except ValueError as error:
        raise HclError(at, str(error)) from None
