"""Check the data contract before anything trains."""

from gapguard import pipeline

pipeline.run(pipeline.validate)
