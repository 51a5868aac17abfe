"""Train the VAE that MFDA needs."""

from gapguard import pipeline

pipeline.run(pipeline.vae)
