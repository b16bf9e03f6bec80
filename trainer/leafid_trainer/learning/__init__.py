"""Fits weights: branches by back-propagation, and output layers in closed form."""
