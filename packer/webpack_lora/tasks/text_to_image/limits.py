"""The limits of a picture site. The runtime has those that it enforces too, and a test compares the two."""

LONGEST_PROMPT = 8192
LONGEST_SIDE = 4096
MAX_STEPS = 1000
MAX_REFERENCES = 10

# These are diffusers' limits on a reference image.
REFERENCE_LARGEST_AREA = 1024 * 1024
REFERENCE_SHORTEST_SIDE = 64
REFERENCE_MAX_ELONGATION = 8
