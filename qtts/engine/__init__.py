"""From segments of text to ordered audio, for any family."""
