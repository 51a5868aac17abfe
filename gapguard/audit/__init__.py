"""Finding faults in labels."""
