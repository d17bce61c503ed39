"""Every model request is admitted and charged here, whoever makes it."""
