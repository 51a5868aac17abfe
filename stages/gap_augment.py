"""Write one method's augmented dataset."""

from gapguard import pipeline

if __name__ == "__main__":
    pipeline.run(pipeline.augment)
