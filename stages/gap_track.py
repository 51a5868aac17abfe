"""Log the results to MLflow."""

from gapguard import pipeline

if __name__ == "__main__":
    pipeline.run(pipeline.track)
