"""A language model answers a message, or continues a text."""
