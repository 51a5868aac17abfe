"""Train, and score on the real test split."""

from gapguard import pipeline

if __name__ == "__main__":
    pipeline.run(pipeline.train)
