"""What every kind of sandbox has in common: it implements `Sandbox` on top of a `Runtime`."""
