"""Trains the weights that every run shares: the locator, and the branches' starting point."""
