---
- name: Install what capturing needs
  ansible.builtin.include_role:
    name: edgedetect
    tasks_from: packages
  vars:
    edgedetect_packages: "{{ ['ethtool', 'iproute2', 'libpcap0.8', 'procps'] + (['device-tree-compiler'] if edgedetect_agent_ina219 | bool else []) }}"

- name: Gather the agent's settings
  ansible.builtin.import_tasks: settings.yml

- name: Prepare the capture interface
  ansible.builtin.import_tasks: interface.yml
  # A dry run on a new host has not installed the tools that look at it.
  when: _edgedetect_agent_settings.capture.files is not defined and (not ansible_check_mode or 'iproute2' in ansible_facts.edgedetect.packages)

- name: Let the capture buffer have its size
  ansible.builtin.import_tasks: buffer.yml

- name: Set up the agent
  ansible.builtin.include_role:
    name: edgedetect
    tasks_from: service
  vars:
    edgedetect_kind: agent
    edgedetect_party: "{{ inventory_hostname }}"
    edgedetect_settings: "{{ _edgedetect_agent_settings }}"
    edgedetect_config_stands: "{{ _edgedetect_agent_config_stands }}"
    edgedetect_overrides: "{{ edgedetect_agent_unit }}"

- name: Change the boot settings
  ansible.builtin.include_tasks: boot.yml
  when: edgedetect_agent_memory_cgroup | bool or edgedetect_agent_ina219 | bool
