---
argument_specs:
  main:
    short_description: Run a holder of a key share
    options:
      edgedetect_holder_config:
        description: Any keys of holder.yaml. Paths are on the host, and absolute.
        type: dict
        default: {}
      edgedetect_holder_unit:
        description: Directives for the unit's Service section; a list repeats one.
        type: dict
        default: {}
