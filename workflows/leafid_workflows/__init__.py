"""The `trainer` and `convert` commands, and all that needs both the trainer and the converters."""
