"""Generate one of the demo's datasets."""

from gapguard import pipeline

if __name__ == "__main__":
    pipeline.run(pipeline.demo)
