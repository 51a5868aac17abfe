"""Train, and score on RW test."""

from gapguard import pipeline

pipeline.run(pipeline.train)
