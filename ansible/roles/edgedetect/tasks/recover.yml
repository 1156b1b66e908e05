---
- name: Read the server's list of certificates
  ansible.builtin.slurp:
    src: /etc/edgedetect/issued.json
  register: _edgedetect_kept

- name: Put the list of certificates in the operator's folder
  ansible.builtin.copy:
    content: "{{ _edgedetect_kept.content | b64decode }}"
    dest: "{{ _edgedetect_folder }}/issued.recovered.json"
    mode: "0644"
  delegate_to: localhost
  become: false
  vars:
    ansible_become: false

- name: Merge the list of certificates, and fetch the roster
  ansible.builtin.import_tasks: sync.yml
