"""The errors that a user can mend."""


class LeafidError(Exception):
    """A mistake in the input. The message is one line that names the cause and the mend."""


class PictureError(LeafidError):
    """A file that cannot be read as a whole picture."""
