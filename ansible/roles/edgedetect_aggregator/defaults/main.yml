---
edgedetect_aggregator_config: {}
edgedetect_aggregator_unit: {}
