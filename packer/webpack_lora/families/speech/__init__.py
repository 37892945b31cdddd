"""What the speech families share."""
