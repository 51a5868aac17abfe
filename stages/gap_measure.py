"""Compute the gap measures."""

from gapguard import pipeline

pipeline.run(pipeline.measure)
