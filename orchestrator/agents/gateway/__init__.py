"""The one way from an outside agent to its model."""
