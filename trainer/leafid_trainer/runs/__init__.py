"""The run folder, while it is trained and once it is finished."""
