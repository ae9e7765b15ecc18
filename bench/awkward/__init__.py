"""The shapes of `shapes.py`. Each is a function that fills a module with about `size` instructions."""
