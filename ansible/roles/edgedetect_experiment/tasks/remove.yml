---
- name: Remove the experiment's daemons
  ansible.builtin.include_role:
    name: edgedetect
    tasks_from: remove
  loop: "{{ _edgedetect_experiment_kinds }}"
  loop_control:
    loop_var: edgedetect_kind
  vars:
    edgedetect_instance: lab-
    edgedetect_purge: true

- name: Delete the experiment's keys
  ansible.builtin.file:
    path: "{{ _edgedetect_experiment_dir }}/fleet"
    state: absent
  delegate_to: localhost
  become: false
  vars:
    ansible_become: false
  when: "'edgedetect_server' in group_names"
