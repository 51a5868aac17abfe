"""Generate one of the demo's datasets."""

from gapguard import pipeline

pipeline.run(pipeline.demo)
