"""The paper's seven augmentations."""
