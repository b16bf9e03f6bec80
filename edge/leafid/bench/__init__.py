"""Measures models: accuracy on labelled pictures, and time on this device."""
