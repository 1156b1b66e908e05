---
- name: Run on the controller `edgedetect fleet {{ edgedetect_command | first }}`
  ansible.builtin.command:
    argv: "{{ _edgedetect_cli + ['fleet'] + edgedetect_command | map('string') + ['--dir', _edgedetect_folder, '--json'] }}"
  delegate_to: localhost
  become: false
  vars:
    ansible_become: false
  register: _edgedetect_report
  changed_when: _edgedetect_report.rc == 0 and (_edgedetect_report.stdout | from_json).changed | length > 0
