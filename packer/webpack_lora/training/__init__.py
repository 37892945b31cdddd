"""`train`: drives the runtime's trainer in a headless browser."""
