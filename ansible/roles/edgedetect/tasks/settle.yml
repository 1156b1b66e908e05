---
- name: Put the command on the path
  ansible.builtin.file:
    src: "{{ item.src }}"
    dest: "{{ item.dest }}"
    state: link
    force: "{{ ansible_check_mode }}"
    follow: false
  loop:
    - {src: "{{ _edgedetect_release }}", dest: /opt/edgedetect/current}
    - {src: /opt/edgedetect/current/bin/edgedetect, dest: /usr/local/bin/edgedetect}
  loop_control:
    label: "{{ item.dest }}"

- name: Delete all releases but this one and the one before
  ansible.builtin.file:
    path: /opt/edgedetect/releases/{{ item }}
    state: absent
  loop: "{{ ansible_facts.edgedetect.releases | difference([_edgedetect_release | basename, ansible_facts.edgedetect.release | basename]) }}"
  when: _edgedetect_release != ansible_facts.edgedetect.release
