---
- name: Run doctor
  ansible.builtin.command: /opt/edgedetect/current/bin/edgedetect doctor
  register: _edgedetect_doctor
  changed_when: false

- name: Show what doctor found
  ansible.builtin.debug:
    msg: "{{ _edgedetect_doctor.stdout }}"
  when: not ansible_check_mode
