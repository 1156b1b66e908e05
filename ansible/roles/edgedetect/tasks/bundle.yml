---
- name: Check that the controller has the bundle of {{ edgedetect_party }}
  ansible.builtin.fail:
    msg: >-
      {{ _edgedetect_folder }} has no bundle for {{ edgedetect_party }}. If you use --limit, include the server, because its play
      enrolls the nodes. If the folder is from a backup, run restore.yml while this host is up, or revoke it and add it again.
  when: (_edgedetect_folder ~ '/bundles/' ~ edgedetect_party ~ '/cert.pem') is not file

# Files are named one by one, so that a share can never come along.
- name: Deliver the bundle of {{ edgedetect_party }}
  ansible.builtin.copy:
    src: "{{ _edgedetect_folder }}/bundles/{{ edgedetect_party }}/{{ item }}"
    dest: "{{ _edgedetect_bundle }}/{{ item }}"
    # The daemons get their secrets from systemd. Mosquitto reads its own, and wants to own them.
    owner: "{{ _edgedetect_unit if _edgedetect_is_broker else 'root' }}"
    group: "{{ _edgedetect_unit if _edgedetect_is_broker else 'root' }}"
    mode: "{{ '0640' if item in ['identity.json', 'key.pem', 'acl'] else '0644' }}"
  loop: "{{ ['ca.pem', 'key.pem', 'cert.pem'] + (['crl.pem', 'acl'] if _edgedetect_is_broker else ['identity.json', 'roster', 'model']) }}"
  diff: false

# Mosquitto 2.1 moved acl_file into a plugin, and 3.0 is to drop the option.
- name: Look for Mosquitto's plugin for access lists
  ansible.builtin.stat:
    path: /usr/lib/{{ 'aarch64' if ansible_facts.edgedetect.architecture == 'arm64' else 'x86_64' }}-linux-gnu/mosquitto/mosquitto_acl_file.so
  register: _edgedetect_acl_plugin
  when: _edgedetect_is_broker

- name: Deliver the broker's listener
  ansible.builtin.copy:
    content: >-
      {{ lookup('file', _edgedetect_folder ~ '/bundles/' ~ edgedetect_party ~ '/mosquitto.conf', rstrip=false)
         | replace('/etc/mosquitto/edgedetect', _edgedetect_bundle) | replace('acl_file ', _edgedetect_acl_option) }}
    dest: "{{ _edgedetect_bundle }}/mosquitto.conf"
    mode: "0644"
  vars:
    _edgedetect_acl_option: |-
      {% if _edgedetect_acl_plugin.stat.exists %}global_plugin {{ _edgedetect_acl_plugin.stat.path }}
      plugin_opt_{% endif %}acl_file{{ ' ' }}
  when: _edgedetect_is_broker
