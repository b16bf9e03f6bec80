"""Grows a network branch by branch. Start with `algorithms`."""
