---
- name: Examine the hosts
  hosts: "{{ edgedetect_examined | default('edgedetect_ready') }}"
  gather_facts: false
  become: true
  tasks:
    - name: Run doctor
      ansible.builtin.include_role:
        name: edgedetect
        tasks_from: doctor
