"""Reads a config file as it was typed. The schema, not YAML, decides what is a number or switch."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import yaml

from lesionflow.errors import UserError, refuse
from lesionflow.files import Json

TAG = "tag:yaml.org,2002:"
PLAIN_VALUE = re.compile(r"true|false|-?(0|[1-9]\d*)(\.\d+)?", re.ASCII)


class _Loader(yaml.SafeLoader):  # type: ignore[misc]
    def construct_as_typed(self, node: yaml.ScalarNode) -> object:
        """A number or switch only if it would be written back the same: not `010` or `1.10`."""
        text = node.value
        is_lossless = PLAIN_VALUE.fullmatch(text) and json.dumps(json.loads(text)) == text
        return json.loads(text) if is_lossless else text


for _kind in ("int", "float", "bool", "timestamp", "value"):
    _Loader.add_constructor(TAG + _kind, _Loader.construct_as_typed)


def _collections(node: yaml.Node) -> Iterator[yaml.Node]:
    if isinstance(node, yaml.CollectionNode):
        yield node
        for item in node.value:
            yield from _collections(item[1] if isinstance(node, yaml.MappingNode) else item)


def _keep_as_text(collection: yaml.Node) -> None:
    """Keys are always text, and so is a listed word such as NULL."""
    if isinstance(collection, yaml.MappingNode):
        words = [key for key, _ in collection.value if key.tag != TAG + "merge"]
    else:
        words = [item for item in collection.value if item.tag == TAG + "null" and item.value]
    for word in words:
        word.tag = TAG + "str"


def _repeated_keys(collection: yaml.Node) -> list[str]:
    keys = [key for key, _ in collection.value] if isinstance(collection, yaml.MappingNode) else []
    return [
        f"line {key.start_mark.line + 1}: `{key.value}`"
        for position, key in enumerate(keys)
        if any(earlier.value == key.value for earlier in keys[:position])
    ]


def read_config(path: Path) -> Json:
    try:
        contents = path.read_bytes()
    except OSError as error:
        raise UserError(f"The config {path} cannot be read: {error.strerror}.") from None
    # JSON is YAML, but for the tabs that may indent it.
    return parse_keys(contents.replace(b"\t", b" ") if path.suffix == ".json" else contents, path)


def parse_keys(contents: bytes | str, path: Path | str) -> Json:
    """Keys and values, as plain data that JSON and YAML both write back unchanged."""
    try:
        loader = _Loader(contents)
        loader.name = str(path)
        root = loader.get_single_node()
        if not isinstance(root, yaml.MappingNode):
            raise UserError(f"{path} must hold `key: value` pairs. See config/README.md.")
        repeated = []
        for collection in _collections(root):
            _keep_as_text(collection)
            repeated += _repeated_keys(collection)
        refuse(f"{path} repeats keys, so one hides the other", repeated, "Remove or rename one.")
        return dict(loader.construct_document(root))
    except yaml.YAMLError as error:
        raise UserError(
            f"{path} is not valid YAML: {error}\n"
            "Save it as UTF-8, indent with spaces, and quote odd text."
        ) from None
