"""Compute the gap measures."""

from gapguard import pipeline

if __name__ == "__main__":
    pipeline.run(pipeline.measure)
