"""Results as JSON, and the digests that name them."""

import hashlib
import json
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

from gapguard.errors import UsageError
from gapguard.files import write_file

SCHEMA_VERSION = 1
NOT_IN_JSON = {"json": False}


def plain(value: Any) -> Any:
    """Dataclasses, parameters and NumPy values as dicts, lists and numbers."""
    if is_dataclass(value):
        return {f.name: plain(getattr(value, f.name)) for f in fields(value) if f.metadata.get("json", True)}
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True)
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, Path):
        return value.as_posix()
    return value.tolist() if hasattr(value, "tolist") else value


def to_json(result: Any) -> str:
    """A result as the JSON object that `--json` prints."""
    return json.dumps({"schema_version": SCHEMA_VERSION, **plain(result)}, indent=2, allow_nan=False) + "\n"


def save(path: Path, result: Any) -> None:
    write_file(path, to_json(result))


def parse_stored(content: bytes, name: str) -> dict[str, Any]:
    try:
        stored = json.loads(content)
    except ValueError as error:
        raise UsageError(f"{name} is not valid JSON ({error}). Restore it from Git, or make it again.") from None
    if not isinstance(stored, dict) or stored.get("schema_version") != SCHEMA_VERSION:
        raise UsageError(
            f"{name} does not have schema_version {SCHEMA_VERSION}. If a newer gapguard wrote it, upgrade."
        )
    return stored


def read_stored(path: Path) -> dict[str, Any]:
    return parse_stored(path.read_bytes(), str(path))


_CANONICAL = json.JSONEncoder(sort_keys=True, default=plain)


def digest(*parts: Any) -> str:
    return hashlib.sha256(_CANONICAL.encode(parts).encode()).hexdigest()[:32]


def seed_from(*parts: Any) -> int:
    return int(digest(*parts)[:15], 16)
