---
- name: Check the inventory and the server
  ansible.builtin.import_playbook: survey-server.yml

- name: Check the other hosts
  ansible.builtin.import_playbook: survey-nodes.yml
