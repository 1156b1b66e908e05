---
# -e edgedetect_nodes=NAME,...: shut these nodes out. They are not contacted.
# Optional: -e edgedetect_tolerate=N, to train on in a fleet that now tolerates fewer compromised nodes.
# The server goes first, so that no host that is slow to answer delays it.
- name: Read the names
  hosts: edgedetect_server
  gather_facts: false
  tasks:
    - name: Check that nodes are named
      ansible.builtin.assert:
        that: edgedetect_nodes | default('') | length > 0
        fail_msg: Name the nodes, for example with `-e edgedetect_nodes=kitchen,shop`.
        quiet: true

- name: Check the server
  ansible.builtin.import_playbook: plays/survey-server.yml

- name: Revoke, on the controller
  hosts: edgedetect_server:&edgedetect_ready
  gather_facts: false
  become: true
  tasks:
    - name: Revoke the nodes
      ansible.builtin.include_role:
        name: edgedetect
        tasks_from: fleet
      vars:
        edgedetect_command: >-
          {{ ['revoke', '--offline'] + edgedetect_nodes.split(',')
             + (['--tolerate', edgedetect_tolerate | string] if edgedetect_tolerate is defined else []) }}

- name: Block the revoked nodes at the broker
  ansible.builtin.import_playbook: plays/brokers.yml
  vars:
    edgedetect_brokers: edgedetect_server

- name: Check the other hosts
  ansible.builtin.import_playbook: plays/survey-nodes.yml

- name: Block the revoked nodes at the sites' brokers
  ansible.builtin.import_playbook: plays/brokers.yml
  vars:
    edgedetect_brokers: ~edgedetect_bridges$

- name: Deliver the shares and the roster
  ansible.builtin.import_playbook: plays/announce.yml
