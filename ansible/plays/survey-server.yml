---
- name: Check the inventory
  hosts: all
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - name: Check the inventory once
      ansible.builtin.include_role:
        name: edgedetect
        tasks_from: inventory
      when: inventory_hostname == ansible_play_hosts[0]

# A play of its own, whose failure ends the run: only the server shows that the keys are out of date.
- name: Check the server
  hosts: edgedetect_server
  gather_facts: false
  become: true
  roles:
    - edgedetect
