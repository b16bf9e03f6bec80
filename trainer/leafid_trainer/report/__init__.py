"""`trainer report`."""
