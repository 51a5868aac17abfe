"""Train the VAE that MFDA needs."""

from gapguard import pipeline

if __name__ == "__main__":
    pipeline.run(pipeline.vae)
