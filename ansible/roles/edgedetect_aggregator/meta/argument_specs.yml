---
argument_specs:
  main:
    short_description: Run the aggregator
    options:
      edgedetect_aggregator_config:
        description: Any keys of aggregator.yaml. Paths are on the host, and absolute.
        type: dict
        default: {}
      edgedetect_aggregator_unit:
        description: Directives for the unit's Service section; a list repeats one.
        type: dict
        default: {}
