"""Compares a converted model with the network that it came from."""
