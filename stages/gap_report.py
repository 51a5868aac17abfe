"""Rank the augmentations, and draw the figures."""

from gapguard import pipeline

if __name__ == "__main__":
    pipeline.run(pipeline.report)
