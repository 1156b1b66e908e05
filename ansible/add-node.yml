---
# -e edgedetect_nodes=NAME,...: set up these hosts of the inventory, even if they were revoked.
# The others keep their release and config, and get only a new share if one is dealt.
- name: Read the nodes' names
  hosts: edgedetect_server
  gather_facts: false
  tasks:
    - name: Check that nodes are named
      ansible.builtin.assert:
        that: edgedetect_nodes | default('') | length > 0
        fail_msg: Name the nodes, for example with `-e edgedetect_nodes=kitchen,shop`.
        quiet: true

    - name: Check that the nodes are in the inventory
      ansible.builtin.assert:
        that: item in query('inventory_hostnames', '~edgedetect_(agents|holders|bridges)$')
        fail_msg: Add {{ item }} to the inventory first.
        quiet: true
      loop: "{{ edgedetect_nodes.split(',') }}"

- name: Check the hosts
  ansible.builtin.import_playbook: plays/survey.yml
  vars:
    edgedetect_admitted: "{{ edgedetect_nodes.split(',') }}"

- name: Enroll the nodes
  ansible.builtin.import_playbook: plays/keys.yml
  vars:
    edgedetect_admitted: "{{ edgedetect_nodes.split(',') }}"

- name: Update the brokers
  ansible.builtin.import_playbook: plays/brokers.yml

- name: Set up the nodes
  hosts: "{{ edgedetect_nodes | default('none') }},&edgedetect_ready"
  gather_facts: false
  become: true
  tasks:
    - name: Install the release and the services
      ansible.builtin.import_tasks: tasks/services.yml

- name: Deliver the shares and the roster
  ansible.builtin.import_playbook: plays/announce.yml

- name: Examine the nodes
  ansible.builtin.import_playbook: plays/doctor.yml
  vars:
    edgedetect_examined: "{{ edgedetect_nodes | default('none') }},&edgedetect_ready"
