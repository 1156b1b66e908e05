"""Power logs as people write them, and the energy in them."""
