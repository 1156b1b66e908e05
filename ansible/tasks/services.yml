---
# Tasks that install the release on a host, and set up the services of its groups.
- name: Install the release
  ansible.builtin.include_role:
    name: edgedetect
    tasks_from: install

- name: Set up the broker
  ansible.builtin.include_role:
    name: edgedetect_broker
  when: "'edgedetect_server' in group_names or 'edgedetect_bridges' in group_names"

- name: Set up the aggregator
  ansible.builtin.include_role:
    name: edgedetect_aggregator
  when: "'edgedetect_server' in group_names"

- name: Set up the holder
  ansible.builtin.include_role:
    name: edgedetect_holder
  when: "'edgedetect_holders' in group_names"

- name: Set up the agent
  ansible.builtin.include_role:
    name: edgedetect_agent
  when: "'edgedetect_agents' in group_names"

- name: Link the command and delete old releases
  ansible.builtin.include_role:
    name: edgedetect
    tasks_from: settle
