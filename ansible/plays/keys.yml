---
- name: Make and renew keys, on the controller
  hosts: edgedetect_server:&edgedetect_ready
  gather_facts: false
  become: true
  any_errors_fatal: true
  tasks:
    - name: Bring the keys in line with the inventory
      ansible.builtin.include_role:
        name: edgedetect
        tasks_from: keys
