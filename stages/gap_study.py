"""Measure one augmented dataset, and train on it at each amount."""

from gapguard import pipeline

pipeline.run(pipeline.study)
