"""Gap measures: arrays in, numbers out."""
