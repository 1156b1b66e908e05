---
- name: Install Mosquitto
  ansible.builtin.include_role:
    name: edgedetect
    tasks_from: packages
  vars:
    edgedetect_packages: [mosquitto]

- name: Set up the broker
  ansible.builtin.include_role:
    name: edgedetect
    tasks_from: service
  vars:
    edgedetect_kind: broker
    edgedetect_party: "{{ 'broker' if 'edgedetect_server' in group_names else inventory_hostname ~ '@bridge' }}"
    edgedetect_overrides: "{{ edgedetect_broker_unit }}"
