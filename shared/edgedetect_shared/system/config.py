"""YAML settings, read into validated structs."""

import os
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml
from msgspec import inspect

from edgedetect_shared.errors import UserError

# A hundred times a config with a thousand allow-list entries; anything larger is another file.
MAX_CONFIG_BYTES = 4 << 20
# Real configs nest five deep. Aliases of aliases could otherwise expand to billions of values.
MAX_DEPTH, MAX_VALUES = 32, 1_000_000

Settings = TypeVar("Settings")


class _Loader(yaml.SafeLoader):
    """Refuses a key given twice, where PyYAML would silently keep the last."""

    def __init__(self, content: bytes) -> None:
        super().__init__(content)
        self._depth = 0
        # For each finished node, how deep and how large it is with its aliases expanded.
        self._extent: dict[yaml.Node | None, tuple[int, int]] = {}

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        mark, is_alias = self.get_mark(), self.check_event(yaml.AliasEvent)
        self._depth += 1
        node = super().compose_node(parent, index) if self._depth <= MAX_DEPTH else None
        self._depth -= 1
        if node and not is_alias:
            self._measure(node)
        # An alias of a node that is not finished yet makes a circle, which has no end.
        depth, size = self._extent.get(node, (MAX_DEPTH + 1, 0))
        if node is None or depth > MAX_DEPTH or size > MAX_VALUES:
            problem = f"a config may nest {MAX_DEPTH} levels deep and hold {MAX_VALUES:,} values"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=mark)
        return node

    def _measure(self, node: yaml.Node) -> None:
        children = [] if isinstance(node, yaml.ScalarNode) else node.value
        if isinstance(node, yaml.MappingNode):
            children = chain.from_iterable(children)
        depths, sizes = zip((0, 0), *(self._extent[each] for each in children), strict=True)
        self._extent[node] = max(depths) + 1, sum(sizes) + 1

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"'{key.value}' is given twice", problem_mark=key.start_mark
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def load_config(path: Path, kind: type[Settings]) -> Settings:
    """Read a YAML file into `kind`.

    A `Path` field may hold `~` and environment variables, and a relative one starts at the file's
    folder. A `ValueError` from a struct's `__post_init__` is reported like any other mistake.
    """
    document = _without_empty_sections(read_yaml(path), inspect.type_info(kind))
    for mistake in _unknown_keys(document, inspect.type_info(kind), ""):
        raise UserError(f"{path}: {mistake}")

    def decode(wanted: type, value: object) -> object:
        if not isinstance(value, str):
            raise TypeError(f"Expected text, got `{type(value).__name__}`")
        if wanted is Path:
            return resolve_path(value, path)
        return wanted(value)

    try:
        return msgspec.convert(document, kind, strict=False, dec_hook=decode)
    except msgspec.ValidationError as error:
        problem = re.sub(r"(.*) - at `\$\.(.*)`$", r"\2: \1", str(error))
        raise UserError(f"{path}: {problem}") from error


def resolve_path(text: str, config: Path) -> Path:
    """A path as that config file means it."""
    if "\0" in text:
        raise UserError(f"{config}: the path {text!r} contains a zero byte.")
    try:
        return config.absolute().parent / Path(os.path.expandvars(text)).expanduser()
    except RuntimeError:
        raise UserError(
            f"{config}: the home folder in {text!r} is unknown. Check the user's name, or write "
            "the full path."
        ) from None


def read_yaml(path: Path) -> object:
    with path.open("rb") as file:
        content = file.read(MAX_CONFIG_BYTES + 1)
    if len(content) > MAX_CONFIG_BYTES:
        raise UserError(f"{path} is over {MAX_CONFIG_BYTES >> 20} MB, too large to be a config.")
    try:
        document = yaml.load(content, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UserError(f"{path}, line {line}: not valid YAML: {error.problem}.") from error
    except (yaml.YAMLError, ValueError) as error:
        raise UserError(f"{path} is not YAML text: {str(error).splitlines()[0]}.") from error
    return {} if document is None else document


def _without_empty_sections(value: object, kind: inspect.Type) -> object:
    """YAML reads a section whose lines are all commented out as null."""
    match kind, value:
        case inspect.UnionType(types=options), dict():
            for option in options:
                value = _without_empty_sections(value, option)
        case inspect.StructType(fields=fields), dict(entries):
            known = {field.encode_name: field.type for field in fields}
            sections = inspect.StructType, inspect.CollectionType
            return {
                key: _without_empty_sections(item, known.get(key, inspect.AnyType()))
                for key, item in entries.items()
                if item is not None or not isinstance(known.get(key), sections)
            }
    return value


def _unknown_keys(value: object, kind: inspect.Type, where: str) -> Iterator[str]:
    """Describe each key that no struct has, with the nearest that it does have."""
    match kind, value:
        case inspect.Metadata(type=inner), _:
            yield from _unknown_keys(value, inner, where)
        case inspect.UnionType(types=options), _:
            for option in options:
                yield from _unknown_keys(value, option, where)
        case inspect.CollectionType(item_type=inner), list(items):
            for index, item in enumerate(items):
                yield from _unknown_keys(item, inner, f"{where.rstrip('.')}[{index}].")
        case inspect.DictType(value_type=inner), dict(entries):
            for key, item in entries.items():
                yield from _unknown_keys(item, inner, f"{where}{key}.")
        case inspect.StructType(fields=fields), dict(entries):
            known = {field.encode_name: field.type for field in fields}
            for key, item in entries.items():
                if key in known:
                    yield from _unknown_keys(item, known[key], f"{where}{key}.")
                else:
                    import difflib

                    (nearest,) = difflib.get_close_matches(str(key).lower(), known, 1, cutoff=0)
                    yield f"unknown key '{where}{key}'. Did you mean '{where}{nearest}'?"
