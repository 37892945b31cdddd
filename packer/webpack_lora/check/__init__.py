"""`verify`: the comparisons and their reports."""
