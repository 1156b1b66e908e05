---
# After putting a backup of the operator's folder in place: catch up with all that was done since.
- name: Check the hosts
  ansible.builtin.import_playbook: plays/survey.yml
  vars:
    edgedetect_restoring: true

- name: Recover the roster and the revocations
  hosts: edgedetect_server:&edgedetect_ready
  gather_facts: false
  become: true
  any_errors_fatal: true
  tasks:
    - name: Fetch the roster and the revocations
      ansible.builtin.include_role:
        name: edgedetect
        tasks_from: recover

- name: Recover the identities of nodes enrolled since
  hosts: edgedetect_agents:edgedetect_holders:&edgedetect_ready
  gather_facts: false
  become: true
  tasks:
    - name: Fetch this node's identity, if the backup lacks it
      ansible.builtin.include_role:
        name: edgedetect
        tasks_from: recover-node

- name: Rebuild the recovered nodes' bundles
  hosts: edgedetect_server:&edgedetect_ready
  gather_facts: false
  become: true
  tasks:
    - name: Check the identities against the roster
      ansible.builtin.include_role:
        name: edgedetect
        tasks_from: sync

    - name: Record the certificates
      ansible.builtin.include_role:
        name: edgedetect
        tasks_from: record
