---
# A broker drops a revoked node's open connection only by restarting.
- name: Bring the brokers' revocation lists and topic rules up to date
  hosts: ["{{ edgedetect_brokers | default('~edgedetect_(server|bridges)$') }}", "&edgedetect_ready"]
  gather_facts: false
  become: true
  tasks:
    - name: Deliver the broker's files and restart it
      ansible.builtin.include_role:
        name: edgedetect
        tasks_from: "{{ _step }}"
      loop: [bundle, start]
      loop_control:
        loop_var: _step
      when: ansible_facts.edgedetect.release != ''
      vars:
        edgedetect_kind: broker
        edgedetect_party: "{{ 'broker' if 'edgedetect_server' in group_names else inventory_hostname ~ '@bridge' }}"

    - name: Record the certificates
      ansible.builtin.include_role:
        name: edgedetect
        tasks_from: record
      when: "'edgedetect_server' in group_names"
