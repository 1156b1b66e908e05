"""One run, or a comparison of several, as a self-contained page with its tables as CSV."""
