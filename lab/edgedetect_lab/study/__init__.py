"""Every method side by side on one data set. docs/study.md gives the results."""
