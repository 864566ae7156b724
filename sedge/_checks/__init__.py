"""Checks of what users pass in: parameters, sequences, images and edge maps."""
