"""Finding and driving Chrome."""
