"""Reproduces the two papers. Every figure is measured on converted models."""
