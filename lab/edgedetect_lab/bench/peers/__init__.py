"""Each peer as a script of its own, so that it may run under another interpreter."""
