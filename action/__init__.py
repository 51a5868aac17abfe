"""The GitHub action, as a package, so that `gapguard init` can copy it."""
