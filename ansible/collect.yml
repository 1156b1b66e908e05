---
# Fetch the fleet's status, the costs of its rounds and a report into collected/, beside the inventory.
# With -e edgedetect_measure=true, or its options, each agent also runs `edgedetect measure`.
- name: Check the hosts
  ansible.builtin.import_playbook: plays/survey.yml

- name: Collect the measurements
  hosts: edgedetect_ready
  gather_facts: false
  become: true
  tasks:
    - name: Fetch the measurements
      ansible.builtin.include_role:
        name: edgedetect
        tasks_from: collect
