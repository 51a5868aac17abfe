"""Adding the pipeline to a repository."""

from importlib.resources import files

TEMPLATES = files(__name__) / "templates"
