"""Weights, backbones, views, latent vectors and feature maps."""
