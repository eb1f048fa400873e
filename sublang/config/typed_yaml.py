"""Reads YAML into typed settings, and keeps the place where each value was written for error messages."""

import json
import os
import re
import typing
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from sublang.errors import SublangError, suggest
from sublang.inputs import files, limits
from sublang.runtime import console

Key = tuple[str | int, ...]
# A tag that does not fit its value, as in `!!bool maybe`, raises whatever its constructor happens to.
_NOT_YAML = (yaml.YAMLError, ValueError, LookupError, AttributeError, RecursionError)
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")
_EXPONENT = re.compile(r"^[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$")
_STRING = "tag:yaml.org,2002:str"
_SETTINGS = "settings"  # the Python API's argument


class Section(BaseModel):
    """A block of settings. Unknown keys are refused, and nothing is coerced: `steps: yes` is not 1."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)

    @field_validator("*")
    @classmethod
    def _holds_no_credentials(cls, value: Any) -> Any:
        if isinstance(value, str) and "://" in value and console.without_credentials(value) != value:
            raise ValueError(
                "this address holds credentials, which would be saved with the run. Move them to ~/.netrc."
            )
        return value


SectionT = TypeVar("SectionT", bound=Section)


class _Loader(yaml.SafeLoader):
    """Reads `1e-4` as a number. PyYAML follows YAML 1.1, where it is a string."""


class _Dumper(yaml.SafeDumper):
    """Quotes every string that `_Loader` would read as something else."""

    def represent_text(self, text: str) -> yaml.ScalarNode:
        # YAML takes these for line breaks, and keeps them only where they are escaped.
        return self.represent_scalar(_STRING, text, '"' if re.search("[\x85\u2028\u2029]", text) else None)


_Dumper.add_representer(str, _Dumper.represent_text)
for _each in (_Loader, _Dumper):
    _each.add_implicit_resolver("tag:yaml.org,2002:float", _EXPONENT, list("-+.0123456789"))


def to_yaml(values: Any) -> str:
    """Write YAML that `read_yaml` reads back unchanged."""
    return yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def to_inline_yaml(value: Any) -> str:
    """Write a value on one line, for a template. It is JSON, with escapes for what YAML cannot hold as it is."""
    written = json.dumps(value, ensure_ascii=False)
    return re.sub("[\x7f-\x9f\u2028\u2029\ufffe\uffff]", lambda found: f"\\u{ord(found[0]):04x}", written)


@dataclass(frozen=True)
class Override:
    """A value for one key that is given outside a file: with `--set`, or in a Python caller's `settings`."""

    key: Key
    value: Any
    origin: str  # how an error message names it

    @classmethod
    def parse(cls, assignment: str) -> "Override":
        """Read `a.b=VALUE`, as it follows `--set`."""
        return cls(*parse_assignment(assignment), f"--set {assignment}")

    @classmethod
    def from_setting(cls, name: str, value: Any) -> "Override":
        """Convert an item of a Python caller's `settings`. Paths become strings and tuples lists, as in a file."""
        origin = f'{_SETTINGS}["{name}"]'
        if not isinstance(name, str) or not (key := _split_key(name)):
            raise SublangError(f'{origin}: this is not a key. Write one as in {_SETTINGS}={{"pretrain.steps": 200}}.')
        try:
            encoded = json.dumps(value, default=os.fspath, ensure_ascii=False)
        except (TypeError, ValueError, RecursionError):
            raise SublangError(
                f"{origin}: got a {type(value).__name__} that a recipe cannot hold. "
                "Use numbers, strings, paths, True, False, None, lists and dicts."
            ) from None
        if _NOT_TEXT.search(encoded) or "\\u0000" in encoded.replace("\\\\", ""):
            raise SublangError(f"{origin}: it holds a NUL or half a character. Remove that character.")
        return cls(key, json.loads(encoded), origin)


Overrides = Sequence[Override | str]  # a string is short for `Override.parse` of it


def parse_overrides(overrides: Overrides | None) -> list[Override]:
    """Parse the strings among `overrides`."""
    return [Override.parse(each) if isinstance(each, str) else each for each in overrides or ()]


@dataclass
class Draft:
    """Settings that are not yet checked, and the place (`file:line` or a flag) that gave each."""

    values: dict[str, Any]
    origins: dict[Key, str] = field(default_factory=dict)

    def origin(self, key: Key) -> str:
        return next(self.origins[key[:end]] for end in range(len(key), -1, -1) if key[:end] in self.origins)

    def update(self, other: "Draft") -> None:
        """Lay `other` on top: mappings merge, and anything else, lists too, is replaced."""

        def merge(under: dict[str, Any], over: dict[str, Any], at: Key) -> None:
            for name, value in over.items():
                if isinstance(under.get(name), dict) and isinstance(value, dict):
                    merge(under[name], value, (*at, name))
                else:
                    under[name] = value
                    self._forget((*at, name))

        merge(self.values, other.values, ())
        self.origins.update(other.origins)

    def assign(self, key: Key, value: Any, origin: str) -> None:
        """Set one value, as `update` would. A number in `key` picks an item of a list."""
        holder: Any = self.values
        for depth, part in enumerate(key):
            if isinstance(holder, list):
                if not isinstance(part, int) or part >= len(holder):
                    raise SublangError(
                        f"{origin}: {dotted(key[:depth])} is a list of {len(holder)}. "
                        "Give an item's number, counting from 0, or set the whole list."
                    )
            elif holder.get(part) is None or (isinstance(holder[part], bool) and depth < len(key) - 1):
                # A section such as `self_training` may be given as a switch.
                holder[part] = {}
                self.origins[key[: depth + 1]] = origin
            if depth < len(key) - 1:
                holder = holder[part]
                if not isinstance(holder, dict | list):
                    raise SublangError(f"{origin}: {dotted(key[: depth + 1])} has no keys of its own. Set it whole.")
        if isinstance(value, dict) and isinstance(holder[key[-1]], dict):
            for name, inner in value.items():
                self.assign((*key, name), inner, origin)
        else:
            holder[key[-1]] = value
            self._forget(key)
            self.origins[key] = origin

    def with_assignments(self, assignments: Overrides) -> "Draft":
        for override in parse_overrides(assignments):
            self.assign(override.key, deepcopy(override.value), override.origin)
        return self

    def check(self, schema: type[SectionT]) -> SectionT:
        try:
            return schema.model_validate(self.values)
        except ValidationError as failure:
            # A misspelt key also leaves the right one missing; the misspelling is the cause.
            problem = min(failure.errors(), key=lambda each: each["type"] != "extra_forbidden")
            key = problem["loc"]
            place = ": ".join(filter(None, [self.origin(key), dotted(key)]))
            raise SublangError(f"{place}: {_explain(problem, schema)}") from None

    def _forget(self, key: Key) -> None:
        self.origins = {other: place for other, place in self.origins.items() if other[: len(key)] != key}


def dotted(key: Key) -> str:
    return ".".join(map(str, key))


def read_yaml(path: Path) -> Draft:
    try:
        values, origins = _parse(files.text(path), str(path))
    except _NOT_YAML as error:
        mark = getattr(error, "problem_mark", None)
        raise SublangError(
            f"{path}:{mark.line + 1 if mark else 1}: not valid YAML ({getattr(error, 'problem', error)}). "
            "Indent with spaces, and quote values that hold `:`, `*` or `#`."
        ) from None
    if not isinstance(values, dict):
        raise SublangError(f"{path}: expected settings. Write one `key: value` on each line.")
    return Draft(values, origins)


def _parse(source: str, name: str) -> tuple[Any, dict[Key, str]]:
    """Parse YAML into its value and each part's line. The limits are checked before any value is built."""
    if len(source) > limits.YAML_CHARACTERS:
        raise SublangError(
            f"{name}: over {limits.YAML_CHARACTERS:,} characters of settings. Check that it is the file."
        )
    with suppress(*_NOT_YAML):  # reported below, in the words of the parser that builds the values
        _check_size(source, name)
    origins: dict[Key, str] = {(): name}

    def locate(node: yaml.Node | None, at: Key) -> None:
        if isinstance(node, yaml.MappingNode):
            if odd := next((key for key, _ in node.value if not isinstance(key, yaml.ScalarNode)), None):
                raise SublangError(f"{name}:{odd.start_mark.line + 1}: a key is a list or a block. Write a plain name.")
            for named, _ in node.value:
                if _EXPONENT.match(named.value):  # a key is a name, such as that of a sweep's variant
                    named.tag = _STRING
            children = [(str(key.value), key, value) for key, value in node.value]
        elif isinstance(node, yaml.SequenceNode):
            children = [(index, item, item) for index, item in enumerate(node.value)]  # type: ignore[misc]
        else:
            return
        for part, marked, child in children:
            key, place = (*at, part), f"{name}:{marked.start_mark.line + 1}"
            if key in origins:
                raise SublangError(f"{place}: {dotted(key)} is already set at {origins[key]}. Keep one of the two.")
            if len(key) > limits.YAML_DEPTH or len(origins) > limits.YAML_VALUES:
                raise SublangError(
                    f"{place}: with aliases spelt out, the settings have over {limits.YAML_VALUES:,} values or "
                    f"{limits.YAML_DEPTH} levels. Write them without aliases that hold aliases."
                )
            if isinstance(child.value, str) and _NOT_TEXT.search(child.value):
                raise SublangError(f"{place}: {dotted(key)} holds a NUL or half a character. Remove that escape.")
            origins[key] = place
            locate(child, key)

    locate(root := yaml.compose(source, _Loader), ())
    return None if root is None else _Loader("").construct_document(root), origins


def _check_size(source: str, name: str) -> None:
    """Count values and levels with libyaml's parser, which stops at a limit long before PyYAML's own would reach it."""
    nodes, open_blocks = 0.0, list[float]()
    for event in yaml.parse(source, yaml.CSafeLoader):
        if isinstance(event, yaml.CollectionEndEvent):
            open_blocks.pop()
        elif isinstance(event, yaml.NodeEvent):
            nodes += open_blocks[-1] if open_blocks else 0
            if nodes > limits.YAML_VALUES or len(open_blocks) > limits.YAML_DEPTH:
                line = event.start_mark.line + 1 if event.start_mark else 1
                raise SublangError(
                    f"{name}:{line}: the settings have over {limits.YAML_VALUES:,} values or "
                    f"{limits.YAML_DEPTH} levels. Check that it is the file, and keep data in a file of its own."
                )
            if isinstance(event, yaml.CollectionStartEvent):
                open_blocks.append(0.5 if isinstance(event, yaml.MappingStartEvent) else 1)  # a key is no value


def parse_assignment(assignment: str) -> tuple[Key, Any]:
    """Split `a.b=VALUE`, reading VALUE as YAML."""
    name, equals, source = assignment.partition("=")
    if not equals or not (key := _split_key(name)):
        raise SublangError(f"--set {assignment}: expected KEY=VALUE, as in --set pretrain.steps=200.")
    try:
        value, _ = _parse(source, f"--set {name}")
    except _NOT_YAML:
        value = source  # such as a glob that starts with `*`
    return key, value


def _split_key(name: str) -> Key:
    """Split a dotted name, in which a number is a list index. Empty if any part is."""
    parts = name.strip().split(".")
    return tuple(int(part) if part.isdecimal() else part for part in parts) if all(parts) else ()


def from_assignments(schema: type[SectionT], assignments: Overrides, **given: Any) -> SectionT:
    """Build settings from `given` and the overrides, without a file."""
    overrides = parse_overrides(assignments)
    origin = _SETTINGS if any(each.origin.startswith(_SETTINGS) for each in overrides) else "--set"
    return Draft(given, {(): origin}).with_assignments(overrides).check(schema)


def locate_yaml(name: str, shipped: Path, what: str, relative_to: Path = Path()) -> Path:
    """Find the file that a shipped name or a path refers to."""
    names = {path.stem: path for path in shipped.glob("*.yaml")}
    if name in names:
        return names[name]
    if os.path.isfile(path := relative_to / Path(name).expanduser()):  # noqa: PTH113 - takes a name of any length
        return path.absolute()
    raise SublangError(f"{name}: neither a file nor a shipped {what}. {suggest(Path(name).stem, names)}")


def sections_in(annotation: Any) -> list[type[Section]]:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return [annotation]
    return [section for argument in typing.get_args(annotation) for section in sections_in(argument)]


def _explain(problem: Any, schema: type[Section]) -> str:
    kind, key, given = problem["type"], problem["loc"], problem["input"]
    if kind == "extra_forbidden":
        section = schema
        for part in key[:-1]:
            if isinstance(part, str):
                section = sections_in(section.model_fields[part].annotation)[0]
        homes = [
            f'"{name}.{key[-1]}"'
            for name, spec in schema.model_fields.items()
            if any(key[-1] in inner.model_fields for inner in sections_in(spec.annotation))
        ]
        advice = suggest(key[-1], section.model_fields)
        if homes and advice.startswith("Choose"):
            advice = f"Did you mean {' or '.join(homes)}?"
        return f"unknown key. {advice}"
    if kind == "missing":
        return "this key is required. Add it."
    if kind == "value_error":
        return str(problem["ctx"]["error"])
    if kind == "literal_error" and isinstance(given, str) and (choices := re.findall("'(.*?)'", problem["msg"])):
        return f'"{given}" is not a choice. {suggest(given, choices)}'
    if kind == "string_type" and isinstance(given, int | float | date):
        return f"got {given}. The value should be a valid string. Put it in quotes."
    wanted = "Input should be a block of `key: value` settings" if kind == "model_type" else problem["msg"]
    return f"got {given!r}. {wanted.replace('Input', 'The value', 1)}."
