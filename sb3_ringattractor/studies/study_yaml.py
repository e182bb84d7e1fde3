"""Reads study files, and rejects numbers whose separators are ambiguous."""

import re
from collections.abc import Iterator
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from sb3_ringattractor.studies.errors import StudyError

# The Zoo reads YAML 1.1, where these are booleans. YAML 1.2, which reads 1e-3 as a number, makes them strings.
_BOOLEAN_WORDS = ("yes", "no", "on", "off")
# 50.000 and 2.500, but not 1.125: a decimal fraction is rarely padded with zeros to exactly three digits.
_DOT_AS_SEPARATOR = re.compile(r"[+-]?[1-9]\d{0,2}\.\d\d0")
# 1.000.000, 50,000, 50 000, 50'000, 1,000.5 and 0,99.
_OTHER_SEPARATORS = re.compile(r"[+-]?(\d{1,3}(\.\d{3}){2,}|\d{1,3}([,'’\s]\d{3})+(\.\d+)?|[\d.]+,\d+([eE][+-]?\d+)?)")
_IP_ADDRESS = re.compile(r"\d+(\.\d+){3}")
_SEED_LIST = re.compile(r"[\d,]+")


def check_number_text(text: str, location: str = "") -> None:
    """Reject a number with a thousands separator or a decimal comma. `location` is the prefix of the message."""
    if _DOT_AS_SEPARATOR.fullmatch(text):
        raise StudyError(f"{location}{text} is ambiguous: write {text.replace('.', '')} or {float(text)}")
    if _OTHER_SEPARATORS.fullmatch(text) and not _IP_ADDRESS.fullmatch(text):
        raise StudyError(f"{location}{text} is ambiguous: omit thousands separators, and use a decimal point")


def check_config_numbers(path: Path) -> None:
    """Apply `check_number_text` to a YAML config that the Zoo will read."""
    _check_numbers(YAML(typ="safe", pure=True).compose(path.read_bytes()), path)


def read_study_file(path: Path) -> object:
    """Return the YAML document in `path`, with the Zoo's boolean words and Python's `None`; None if it is empty."""
    yaml = YAML(typ="safe", pure=True)
    document = yaml.compose(path.read_bytes())
    _check_numbers(document, path)
    for node in _iterate_unquoted_values(document, set()):
        if node.value.lower() in _BOOLEAN_WORDS:
            node.tag = "tag:yaml.org,2002:bool"
        elif node.value == "None":
            node.tag = "tag:yaml.org,2002:null"
    return None if document is None else yaml.constructor.construct_document(document)


def _check_numbers(document: Node | None, path: Path) -> None:
    for node in _iterate_unquoted_values(document, set()):
        check_number_text(node.value, f"{path}, line {node.start_mark.line + 1}: ")


def _iterate_unquoted_values(node: Node | None, visited_ids: set[int]) -> Iterator[ScalarNode]:
    """Yield the plain scalars under `node`, except keys, names and `seeds: 1,2,3`. Aliases are visited once."""
    if id(node) in visited_ids:
        return
    visited_ids.add(id(node))
    if isinstance(node, ScalarNode) and not node.style:
        yield node
    elif isinstance(node, SequenceNode):
        for item in node.value:
            yield from _iterate_unquoted_values(item, visited_ids)
    elif isinstance(node, MappingNode):
        previous_value = None
        for key, value in node.value:
            if isinstance(previous_value, ScalarNode) and str(key.value)[:1].isdigit() and value.value == "":
                # In a flow mapping, `steps: 50,000` parses as `steps: 50` and the key `000`.
                yield ScalarNode(value.tag, f"{previous_value.value},{key.value}", key.start_mark)
            is_seed_list = key.value == "seeds" and isinstance(value, ScalarNode) and _SEED_LIST.fullmatch(value.value)
            if key.value != "name" and not is_seed_list:
                yield from _iterate_unquoted_values(value, visited_ids)
            previous_value = value
