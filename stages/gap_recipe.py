"""Search for the best mix of the real and the synthetic data."""

from gapguard import pipeline

if __name__ == "__main__":
    pipeline.run(pipeline.recipe)
