"""Slides: lazy pyramids of pixels, and what is learnt about each once."""
