"""The agent daemon: the capture loop, and the threads that keep the disk out of its way."""
