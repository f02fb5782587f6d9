"""YAML that people wrote, and that may hold anything."""

from pathlib import Path
from typing import Any

import yaml

from occ_perception.support.errors import InputError
from occ_perception.support.files import user_path

_MOST_LEVELS = 20
_MOST_VALUES = 100_000
_MOST_DIGITS = 100


def read_yaml(path: str | Path, purpose: str) -> dict[Any, Any]:
    """The mapping in a file."""
    try:
        tree = parse_yaml(user_path(path).read_bytes()) or {}
    except OSError as error:
        raise InputError(
            f"cannot read the {purpose} file {path}: {error.strerror}; check the path"
        ) from error
    except yaml.YAMLError as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{path} is not valid YAML: {cause}; correct it") from error
    if not isinstance(tree, dict):
        raise InputError(f"{path} holds no {purpose}; write one 'name: value' a line")
    return tree


def parse_yaml(text: str | bytes) -> Any:
    """The value that the text stands for. Every fault in it is raised as a YAMLError."""
    try:
        return yaml.load(text, _Loader)
    except RecursionError as error:
        raise yaml.YAMLError("it is nested too deeply") from error
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise yaml.YAMLError(f"a value cannot be read ({str(error)[:80]})") from error


class _Loader(yaml.SafeLoader):
    def construct_document(self, node: yaml.Node) -> Any:
        """A few aliases can stand for an endless or an enormous tree, so it is measured first."""
        level = [node]
        values = 0
        for _ in range(_MOST_LEVELS):
            values += sum(
                len(each.value) for each in level if isinstance(each, yaml.CollectionNode)
            )
            if values > _MOST_VALUES:
                raise yaml.YAMLError(f"it holds over {_MOST_VALUES} values")
            level = [child for each in level for child in _children(each)]
        if level:
            raise yaml.YAMLError("it is nested too deeply, or contains itself")
        return super().construct_document(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """Refuse a repeated key, of which plain YAML loading silently keeps the last."""
        seen = set()
        for key, _ in node.value:
            if key.value in seen:
                raise yaml.YAMLError(f"'{key.value}' appears twice")
            seen.add(key.value)
        return super().construct_mapping(node, deep)


def _integer(loader: _Loader, node: yaml.ScalarNode) -> int | str:
    """A longer one stays text, because Python refuses to read or print thousands of digits."""
    return loader.construct_yaml_int(node) if len(node.value) <= _MOST_DIGITS else node.value


_Loader.add_constructor("tag:yaml.org,2002:int", _integer)
# No setting is a date, so what looks like one is a name.
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def _children(node: yaml.Node) -> list[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        return [part for pair in node.value for part in pair]
    return node.value if isinstance(node, yaml.SequenceNode) else []
