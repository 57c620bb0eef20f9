"""From image files to the index of a hospital and its decoded squares."""
