"""A data set dealt over real devices, and trained through their daemons."""
