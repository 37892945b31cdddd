"""The speech-to-text task."""
