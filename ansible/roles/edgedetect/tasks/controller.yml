---
- name: Run on the controller `edgedetect {{ edgedetect_arguments[:2] | reject('search', '/') | join(' ') }}`
  ansible.builtin.command:
    argv: "{{ _edgedetect_cli + edgedetect_arguments | map('string') }}"
  delegate_to: localhost
  become: false
  vars:
    ansible_become: false
  register: _edgedetect_result
  changed_when: "'status' not in edgedetect_arguments"
