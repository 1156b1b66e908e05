"""The functions and results that `edgedetect` exports, and that the commands call."""
