"""Write one method's augmented dataset."""

from gapguard import pipeline

pipeline.run(pipeline.augment)
