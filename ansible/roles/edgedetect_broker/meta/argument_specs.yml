---
argument_specs:
  main:
    short_description: Run Debian's Mosquitto as the fleet's broker, or as a site's bridge to it
    description: It runs as a service of its own, so another Mosquitto on the host is left alone.
    options:
      edgedetect_broker_unit:
        description: Directives for the unit's Service section; a list repeats one.
        type: dict
        default: {}
      edgedetect_bridge_address:
        description: On a bridge, HOST[:PORT] as its site's nodes reach it. By default, the address that Ansible uses.
        type: str
