"""References, and the methods that fit a color transform toward them."""
