"""The augmentation study."""
