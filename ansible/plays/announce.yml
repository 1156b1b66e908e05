---
- name: Deliver key shares
  hosts: edgedetect_agents:edgedetect_holders:&edgedetect_ready
  gather_facts: false
  become: true
  tasks:
    - name: Deliver this node's key share, if it has one
      ansible.builtin.include_role:
        name: edgedetect
        tasks_from: share
      vars:
        edgedetect_kind: "{{ 'holder' if 'edgedetect_holders' in group_names else 'agent' }}"

    - name: Record that this run reached the node
      ansible.builtin.group_by:
        key: edgedetect_served
      changed_when: false

- name: Send the roster to the fleet
  hosts: edgedetect_server:&edgedetect_ready
  gather_facts: false
  become: true
  tasks:
    - name: Record the certificates
      ansible.builtin.include_role:
        name: edgedetect
        tasks_from: record

    - name: Publish the roster
      ansible.builtin.include_role:
        name: edgedetect
        tasks_from: publish
