"""Adding the pipeline to a repository."""
