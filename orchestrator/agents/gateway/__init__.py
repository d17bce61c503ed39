"""The one way from an external agent to its model."""
