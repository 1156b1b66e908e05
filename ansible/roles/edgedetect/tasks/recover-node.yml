---
# Only the signing identity is fetched, since the roster proves whose it is. TLS files are made anew.
- name: Recover this node's identity
  vars:
    _edgedetect_own: "{{ _edgedetect_folder }}/bundles/{{ inventory_hostname }}"
  when:
    - inventory_hostname in ansible_facts.edgedetect.bundles | map(attribute='name')
    - inventory_hostname not in _edgedetect_issued.revoked_names
    - (_edgedetect_own ~ '/identity.json') is not file
  block:
    - name: Read the node's identity
      ansible.builtin.slurp:
        src: /etc/edgedetect/{{ 'holder' if 'edgedetect_holders' in group_names else 'agent' }}/identity.json
      register: _edgedetect_identity
      no_log: true

    - name: Make the folder for the node's bundle
      ansible.builtin.file:
        path: "{{ _edgedetect_own }}"
        state: directory
        mode: "0700"
      delegate_to: localhost
      become: false
      vars:
        ansible_become: false

    - name: Put the identity in the operator's folder
      ansible.builtin.copy:
        content: "{{ _edgedetect_identity.content | b64decode }}"
        dest: "{{ _edgedetect_own }}/identity.json"
        mode: "0600"
      delegate_to: localhost
      become: false
      vars:
        ansible_become: false
      no_log: true
      diff: false
