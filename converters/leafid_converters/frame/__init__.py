"""`frame.tflite`: one graph from a camera's frame to the answer."""
