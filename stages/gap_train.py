"""Train, and score on RW test."""

from gapguard import pipeline

if __name__ == "__main__":
    pipeline.run(pipeline.train)
