---
- name: Install what capturing needs
  ansible.builtin.include_role:
    name: edgedetect
    tasks_from: packages
  vars:
    edgedetect_packages: "{{ ['ethtool', 'iproute2', 'libpcap0.8'] + (['device-tree-compiler'] if edgedetect_agent_ina219 | bool else []) }}"

- name: Prepare the capture interface
  ansible.builtin.import_tasks: interface.yml

- name: Set up the agent
  ansible.builtin.include_role:
    name: edgedetect
    tasks_from: service
  vars:
    edgedetect_kind: agent
    edgedetect_party: "{{ inventory_hostname }}"
    edgedetect_settings: "{{ edgedetect_agent_config }}"
    edgedetect_overrides: "{{ edgedetect_agent_unit }}"

- name: Change the boot settings
  ansible.builtin.include_tasks: boot.yml
  when: edgedetect_agent_memory_cgroup | bool or edgedetect_agent_ina219 | bool
