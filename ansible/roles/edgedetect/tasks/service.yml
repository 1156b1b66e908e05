---
# Takes edgedetect_kind, edgedetect_party (whose bundle), edgedetect_settings and edgedetect_overrides.
# With edgedetect_config_stands, the config is left as it is.
- name: Make the user of the {{ _edgedetect_name }}
  ansible.builtin.user:
    name: "{{ _edgedetect_unit }}"
    system: true
    home: /var/lib/{{ _edgedetect_unit }}
    create_home: false
    shell: /usr/sbin/nologin

- name: Make the folders of the {{ _edgedetect_name }}
  ansible.builtin.file:
    path: "{{ item }}"
    state: directory
    mode: "0755"
  loop: [/etc/edgedetect, "{{ _edgedetect_bundle }}", "/etc/systemd/system/{{ _edgedetect_unit }}.service.d"]

# New files take the folder's group, which is the one that reads logs on Debian.
- name: Make an EVE folder that log shippers can read
  ansible.builtin.file:
    path: /var/log/edgedetect
    state: directory
    owner: "{{ _edgedetect_unit }}"
    group: adm
    mode: "2750"
  when: _edgedetect_name == 'agent'

- name: Deliver the bundle of the {{ _edgedetect_name }}
  ansible.builtin.import_tasks: bundle.yml
  when: not _edgedetect_alone

- name: Check and write the config of the {{ _edgedetect_name }}
  ansible.builtin.template:
    src: "{{ 'broker.conf.j2' if _edgedetect_is_broker else 'config.yaml.j2' }}"
    dest: "{{ _edgedetect_config }}"
    group: "{{ _edgedetect_unit }}"
    mode: "0640"
    force: "{{ not edgedetect_config_stands | default(false) }}"
    validate: "{{ omit if _edgedetect_is_broker else _edgedetect_release ~ '/bin/edgedetect ' ~ edgedetect_kind ~ ' --check --config %s' }}"
  # It may hold passwords.
  diff: false

- name: Let the service read the existing config
  ansible.builtin.file:
    path: "{{ _edgedetect_config }}"
    group: "{{ _edgedetect_unit }}"
    mode: "0640"
  when: edgedetect_config_stands | default(false)

- name: Install the systemd unit of the {{ _edgedetect_name }}
  ansible.builtin.template:
    src: "{{ item.src }}"
    dest: /etc/systemd/system/{{ _edgedetect_unit }}.service{{ item.suffix }}
    mode: "0644"
  loop:
    - {src: unit.j2, suffix: ""}
    - {src: overrides.conf.j2, suffix: .d/ansible.conf}
  loop_control:
    label: "{{ _edgedetect_unit }}.service{{ item.suffix }}"

- name: Start the {{ _edgedetect_name }}
  ansible.builtin.import_tasks: start.yml
