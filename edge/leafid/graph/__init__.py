"""Writes and edits TFLite graphs without TensorFlow."""
