"""Data augmentation: each picture in other poses, on other backgrounds and in other light."""
