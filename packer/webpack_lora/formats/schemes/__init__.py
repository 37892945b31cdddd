"""How a matrix is rounded, stored and decoded. Each scheme has one file."""
