"""A leaf station: follows the leaves that are laid before a camera, and keeps their photos."""
