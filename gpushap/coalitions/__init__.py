"""The coalition engine: any model, evaluated on mixtures of a row and a background."""
