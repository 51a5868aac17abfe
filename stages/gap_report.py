"""Rank the augmentations, and draw the figures."""

from gapguard import pipeline

pipeline.run(pipeline.report)
