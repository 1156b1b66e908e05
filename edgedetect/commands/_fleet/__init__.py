"""The `fleet` commands, with a module for each of the operator's jobs."""
