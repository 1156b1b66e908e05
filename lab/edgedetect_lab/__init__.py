"""Data sets, simulation, generated traffic, the demo and benchmarks."""
