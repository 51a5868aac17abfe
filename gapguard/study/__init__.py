"""The augmentation grid and its ranking."""
