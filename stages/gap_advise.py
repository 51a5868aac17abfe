"""Say what to change in the renderer, and write the renders with those changes made."""

from gapguard import pipeline

if __name__ == "__main__":
    pipeline.run(pipeline.advise)
