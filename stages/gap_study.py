"""Measure one augmented dataset, and train on it at each amount."""

from gapguard import pipeline

if __name__ == "__main__":
    pipeline.run(pipeline.study)
