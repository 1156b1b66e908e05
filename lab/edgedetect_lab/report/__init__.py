"""One run as a self-contained page, with its tables as CSV."""
