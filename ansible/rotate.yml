---
# Deal a new Paillier key, and keep the model.
# Optional: -e edgedetect_new_key_bits=3072, -e edgedetect_tolerate=N, -e edgedetect_older_than_days=N
- name: Check the hosts
  ansible.builtin.import_playbook: plays/survey.yml

- name: Rotate, on the controller
  hosts: edgedetect_server:&edgedetect_ready
  gather_facts: false
  become: true
  tasks:
    - name: Make a new encryption key
      ansible.builtin.include_role:
        name: edgedetect
        tasks_from: fleet
      vars:
        edgedetect_command: >-
          {{ ['rotate', '--offline']
             + (['--key-bits', edgedetect_new_key_bits] if edgedetect_new_key_bits is defined else [])
             + (['--older-than', edgedetect_older_than_days] if edgedetect_older_than_days is defined else [])
             + (['--tolerate', edgedetect_tolerate | string] if edgedetect_tolerate is defined else []) }}

- name: Deliver the shares and the roster
  ansible.builtin.import_playbook: plays/announce.yml
