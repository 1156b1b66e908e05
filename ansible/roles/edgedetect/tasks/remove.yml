---
# Takes edgedetect_kind, and edgedetect_purge for the keys and the state too.
- name: Look for the {{ _edgedetect_name }}
  ansible.builtin.stat:
    path: /etc/systemd/system/{{ _edgedetect_unit }}.service
  register: _edgedetect_installed

- name: Stop the {{ _edgedetect_name }}
  ansible.builtin.systemd_service:
    name: "{{ _edgedetect_unit }}"
    state: stopped
    enabled: false
  when: _edgedetect_installed.stat.exists

- name: Delete the files of the {{ _edgedetect_name }}
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop: >-
    {{ ['/etc/systemd/system/' ~ _edgedetect_unit ~ '.service', '/etc/systemd/system/' ~ _edgedetect_unit ~ '.service.d']
       + ([_edgedetect_bundle, _edgedetect_config, '/etc/edgedetect/.' ~ _edgedetect_name ~ '.started', '/var/lib/' ~ _edgedetect_unit]
          if edgedetect_purge | bool else []) }}

- name: Delete the user of the {{ _edgedetect_name }}
  ansible.builtin.user:
    name: "{{ _edgedetect_unit }}"
    state: absent
  when: edgedetect_purge | bool

- name: Reload systemd
  ansible.builtin.systemd_service:
    daemon_reload: true
  when: _edgedetect_installed.stat.exists
