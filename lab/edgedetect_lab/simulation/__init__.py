"""A whole federation in one process, on the same learning code as the daemons."""
