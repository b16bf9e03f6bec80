"""The model file, and the way from a frame to an answer."""
