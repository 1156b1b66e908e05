"""A data set dealt over daemons, on this computer or on real devices, and trained through them."""
