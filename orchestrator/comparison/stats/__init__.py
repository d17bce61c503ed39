"""The statistics of a comparison. These modules see only numbers."""
