"""What a run asks of the world around it: to be told of its end, and to stay awake."""
