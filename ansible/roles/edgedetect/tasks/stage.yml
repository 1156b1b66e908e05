---
- name: Build the wheel, and fetch what the hosts need # noqa: run-once[task]
  ansible.builtin.command:
    argv: >-
      {{ [edgedetect_controller_python, _edgedetect_checkout ~ '/ansible/stage.py', edgedetect_staging_dir | expanduser,
          '--mirror', edgedetect_debian_mirror, '--security-mirror', edgedetect_debian_security_mirror,
          '--extras'] + edgedetect_extras + ['--platforms'] + edgedetect_platforms + ['--systems'] + edgedetect_systems }}
  delegate_to: localhost
  run_once: true
  become: false
  vars:
    ansible_become: false
  check_mode: false
  changed_when: false
  register: _edgedetect_staging
