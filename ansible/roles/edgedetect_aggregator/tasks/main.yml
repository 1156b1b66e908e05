---
- name: Set up the aggregator
  ansible.builtin.include_role:
    name: edgedetect
    tasks_from: service
  vars:
    edgedetect_kind: aggregator
    edgedetect_party: aggregator
    edgedetect_settings: "{{ edgedetect_aggregator_config }}"
    edgedetect_overrides: "{{ edgedetect_aggregator_unit }}"
