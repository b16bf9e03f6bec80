"""The user's pictures: decoded once, checked for duplicates, and split for validation."""
