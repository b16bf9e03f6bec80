"""What users bring: picture files, labelled collections, and frames in a camera's layout."""
