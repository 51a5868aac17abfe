"""Log the results to MLflow."""

from gapguard import pipeline

pipeline.run(pipeline.track)
