"""One module a command. Each imports its work inside the function, so that help is quick."""
