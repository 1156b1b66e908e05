"""From capture files and live interfaces to arrays of decoded packet headers."""
