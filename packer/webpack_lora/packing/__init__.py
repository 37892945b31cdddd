"""`pack`, `unpack`, and the converter that runs in the page."""
