"""The pre-merge gate: a check's stages, the trial, and the verdict."""
