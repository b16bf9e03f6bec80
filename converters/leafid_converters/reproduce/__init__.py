"""Reproduces the two papers. It lives here because every figure is measured on converted models."""
