"""What the families that paint have in common."""
