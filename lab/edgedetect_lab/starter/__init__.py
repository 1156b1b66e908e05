"""The recipe of the starter model, and the study that measures it."""
