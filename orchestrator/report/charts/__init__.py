"""Charts, drawn as inline SVG."""
