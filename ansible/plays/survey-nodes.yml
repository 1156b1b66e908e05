---
- name: Check the other hosts
  hosts: ~edgedetect_(agents|holders|bridges)$
  gather_facts: false
  become: true
  roles:
    - edgedetect
