---
edgedetect_broker_unit: {}
