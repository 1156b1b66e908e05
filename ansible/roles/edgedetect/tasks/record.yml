---
- name: Keep the public list of certificates on the server, for a restore
  ansible.builtin.copy:
    src: "{{ _edgedetect_issued_file }}"
    dest: /etc/edgedetect/issued.json
    mode: "0644"
