"""Check the data contract before anything trains."""

from gapguard import pipeline

if __name__ == "__main__":
    pipeline.run(pipeline.validate)
