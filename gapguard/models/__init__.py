"""Backbones, features, training and scoring."""
