"""The DVC stage scripts, installed as `gapguard.stages` for `gapguard init` to copy."""
