"""The phone page and the camera's preview."""
