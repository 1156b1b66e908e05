"""The record of one training run, which `report` reads, and the ways to make one."""
