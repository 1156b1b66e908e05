---
edgedetect_holder_config: {}
edgedetect_holder_unit: {}
