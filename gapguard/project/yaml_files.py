"""Adding to a user's dvc.yaml and params.yaml without losing a key, a comment or their layout."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.util import load_yaml_guess_indent

from gapguard.errors import UsageError


class YamlFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._yaml = YAML()
        self._yaml.preserve_quotes = True
        self._yaml.width = 4096
        self._yaml.representer.add_representer(
            type(None), lambda out, _: out.represent_scalar("tag:yaml.org,2002:null", "null")
        )
        try:
            self._text = path.read_text(encoding="utf-8-sig") if path.exists() else ""
            loaded = self._yaml.load(self._text)
            offset = (load_yaml_guess_indent(self._text)[2] or 0) if loaded else 2
        except (YAMLError, UnicodeDecodeError) as error:
            raise UsageError(f"{path} is not valid UTF-8 YAML. Fix it here:\n{error}") from None
        if not isinstance(loaded, dict | None):
            raise UsageError(f"{path} must hold keys and values.")
        self._yaml.indent(mapping=2, sequence=offset + 2, offset=offset)
        self._original = self._dump(loaded) if loaded else ""
        self.document: dict[str, Any] = loaded or {}

    def _dump(self, document: Any) -> str:
        text = io.StringIO()
        self._yaml.dump(document, text)
        return text.getvalue()

    def new_text(self) -> str | None:
        """None if nothing changed. Where only keys were added at the top, the user's text stays byte for byte."""
        text = self._dump(self.document)
        if text == self._original:
            return None
        appended = text.removeprefix(self._original)
        if text.startswith(self._original) and not appended.startswith(" "):
            return f"{self._text.rstrip()}\n\n{appended}" if self._text.strip() else appended
        return text


def add_missing(document: dict[str, Any], defaults: Mapping[str, Any]) -> None:
    for key, default in defaults.items():
        if key not in document or (document[key] is None and isinstance(default, Mapping)):
            document[key] = default
        elif isinstance(default, Mapping) and isinstance(document[key], dict):
            add_missing(document[key], default)


def assign(document: dict[str, Any], values: Mapping[str, Any]) -> None:
    """Set only what differs, so that untouched values keep their quotes and comments."""
    for key, value in values.items():
        if isinstance(value, Mapping) and value and isinstance(document.get(key), dict):
            assign(document[key], value)
        elif key not in document or document[key] != value:
            document[key] = value


def quote_class_numbers(parameters: YamlFile) -> None:
    """DVC sorts the keys of data.classes, and fails on numbers beside names. To gapguard, 0 and '0' are the same."""
    classes: Any = ((parameters.document.get("gapguard") or {}).get("data") or {}).get("classes") or {}
    for position, key in enumerate(list(classes)):
        if not isinstance(key, str):
            comment = classes.ca.items.pop(key, None)
            classes.insert(position, str(key), classes.pop(key))
            classes.ca.items.update({str(key): comment} if comment else {})
