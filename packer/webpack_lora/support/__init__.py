"""Errors, files, options, progress and units. Nothing here knows of models."""
