"""From scored flows to incidents that people can act on."""
