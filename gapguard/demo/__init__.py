"""Generated harbour scenes with exact boxes."""
