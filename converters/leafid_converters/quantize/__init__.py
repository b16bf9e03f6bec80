"""Keeps a network's accuracy in int8."""
