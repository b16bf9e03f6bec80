"""Networks as plain data, and how Keras builds and runs them."""
