---
- name: Check the inventory and the hosts
  hosts: "{{ edgedetect_surveyed | default('~edgedetect_(server|agents|holders|bridges)$') }}"
  gather_facts: false
  become: true
  roles:
    - edgedetect
