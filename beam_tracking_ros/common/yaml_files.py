"""YAML as people type it, read safely and within limits."""

import re
from pathlib import Path
from typing import Any

import yaml

from beam_tracking_ros.common.errors import InputError, check_limit
from beam_tracking_ros.common.limits import MAX_YAML_BYTES, MAX_YAML_DEPTH, MAX_YAML_VALUES

_TAG = "tag:yaml.org,2002:"
# YAML 1.1, which PyYAML follows, reads 28e9 as text, 010 as eight and 1:30 as ninety. These are decimal.
_INTEGER = re.compile(r"[-+]?[0-9][0-9_]*$")
_FLOAT = re.compile(
    r"[-+]?(([0-9][0-9_]*\.?[0-9_]*|\.[0-9]+)([eE][-+]?[0-9]+)?|\.(inf|Inf|INF))$|\.(nan|NaN|NAN)$"
)


class _Loader(yaml.CSafeLoader):
    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        tag = super().resolve(kind, value, implicit)
        if kind is yaml.ScalarNode and implicit[0]:
            if _INTEGER.match(value):
                return _TAG + "int"
            if _FLOAT.match(value):
                return _TAG + "float"
            if tag in (_TAG + "int", _TAG + "float", _TAG + "timestamp"):
                return _TAG + "str"
        return tag


_Loader.add_constructor(_TAG + "int", lambda _, node: int(node.value.replace("_", "")))


def _check_limits(events: Any, path: Path) -> None:
    """Measure the document from its events, before anything recurses into it or expands an alias."""
    values = 0
    sizes: dict[str, tuple[int, int]] = {}  # by anchor: values and depth
    unclosed: list[tuple[str | None, int, int]] = []  # anchor, values before it, deepest level outside it
    deepest = 0
    for event in events:
        place = f"{path}, line {event.start_mark.line + 1}"
        if isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor, values, deepest))
            values, deepest = values + 1, len(unclosed)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before, outside = unclosed.pop()
            if anchor:
                sizes[anchor] = (values - before, deepest - len(unclosed))
            deepest = max(deepest, outside)
        elif isinstance(event, yaml.AliasEvent):
            if any(event.anchor == anchor for anchor, _, _ in unclosed):
                raise InputError(f"{place}: *{event.anchor} contains itself")
            size, depth = sizes.get(str(event.anchor), (1, 0))
            values, deepest = values + size, max(deepest, len(unclosed) + depth)
        elif isinstance(event, yaml.ScalarEvent):
            values += 1
        check_limit(f"{place}: nesting", deepest, MAX_YAML_DEPTH)
        check_limit(f"{place}: values, with aliases expanded", values, MAX_YAML_VALUES)


def _refuse_repeated_keys(node: yaml.Node, path: Path) -> None:
    if isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _refuse_repeated_keys(item, path)
    elif isinstance(node, yaml.MappingNode):
        lines: dict[str, int] = {}
        for key, value in node.value:
            if isinstance(key, yaml.ScalarNode):
                line = key.start_mark.line + 1
                if key.value in lines:
                    raise InputError(
                        f"{path}, line {line}: '{key.value}' is also set on line {lines[key.value]}: keep one"
                    )
                lines[key.value] = line
            _refuse_repeated_keys(value, path)


def read_yaml(path: str | Path, max_bytes: int = MAX_YAML_BYTES) -> Any:
    """The plain values of a YAML or JSON file; None if it is empty."""
    path = Path(path)
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if len(data) > max_bytes:
        raise InputError(f"{path}: the file is over the limit of {max_bytes:,} bytes")
    try:
        _check_limits(yaml.parse(data, _Loader), path)
        loader = _Loader(data)
        root = loader.get_single_node()
        if root is None:
            return None
        _refuse_repeated_keys(root, path)
        return loader.construct_document(root)
    except InputError:
        raise
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        cause = ", ".join(filter(None, [error.context, error.problem]))
        has_tab = b"\t" in b"".join(data.splitlines()[line : line + 1])
        hint = ": indent with spaces, not tabs" if has_tab else ""
        raise InputError(f"{path}, line {line + 1}: not valid YAML ({cause}){hint}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path}: {str(error).splitlines()[0]}: save it as UTF-8 text") from None
    except (ValueError, LookupError, AttributeError, TypeError) as error:
        raise InputError(f"{path}: a value does not fit its type ({error})") from None
