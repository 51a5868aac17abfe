"""The search for a recipe, and the augmentation study."""
