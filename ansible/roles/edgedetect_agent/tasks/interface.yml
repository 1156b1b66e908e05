---
- name: Look at the capture interface
  edgedetect_port:
    name: "{{ _edgedetect_agent_settings.capture.interface | default('', true) }}"
    mirror_port: "{{ omit if edgedetect_agent_mirror_port is none else edgedetect_agent_mirror_port }}"
  register: _edgedetect_agent_port

- name: Prepare the interface
  vars:
    # A gateway forwards more slowly without offloads, so by default only a listening port loses them.
    _edgedetect_agent_unmerged: >-
      {{ _edgedetect_agent_port.mirror or not _edgedetect_agent_port.has_ipv4
         if edgedetect_agent_disable_offloads is none else edgedetect_agent_disable_offloads | bool }}
    _edgedetect_agent_templates: >-
      {{ (['edgedetect-mirror@'] if _edgedetect_agent_port.mirror else [])
         + (['edgedetect-capture@'] if _edgedetect_agent_unmerged else []) }}
    _edgedetect_agent_units: >-
      {{ _edgedetect_agent_templates | product([_edgedetect_agent_port.name | replace('-', '\x2d') ~ '.service']) | map('join') }}
  block:
    - name: Release a port that is no longer a mirror port
      ansible.builtin.include_tasks: release-port.yml
      loop: "{{ _edgedetect_agent_port.units | difference(_edgedetect_agent_units) }}"

    - name: Keep NetworkManager away from a mirror port
      when: _edgedetect_agent_port.mirror
      block:
        - name: Make the folder for NetworkManager's settings
          ansible.builtin.file:
            path: "{{ _edgedetect_agent_unmanaged | dirname }}"
            state: directory
            mode: "0755"

        - name: Tell NetworkManager to leave the mirror port alone
          ansible.builtin.copy:
            content: |
              # EdgeDetect listens on the adapter with mac:{{ _edgedetect_agent_port.mac }}
              [keyfile]
              unmanaged-devices+={{ _edgedetect_agent_port.match }}
            dest: "{{ _edgedetect_agent_unmanaged }}"
            mode: "0644"
          register: _edgedetect_agent_told

        - name: Wait until NetworkManager has released the port
          ansible.builtin.shell: |
            set -e
            systemctl is-active --quiet NetworkManager || exit 0
            nmcli general reload conf
            for _ in $(seq 30); do
              case $(nmcli --get-values GENERAL.STATE device show {{ _edgedetect_agent_port.name | quote }}) in "10 "*) exit 0 ;; esac
              sleep 1
            done
            rm {{ _edgedetect_agent_unmanaged }}
            echo "NetworkManager still manages the port. Look for unmanaged-devices in its other settings." >&2
            exit 1
          changed_when: false

    - name: Install the units that prepare the interface
      ansible.builtin.copy:
        src: "{{ role_path }}/../../../systemd/{{ item }}.service"
        dest: /etc/systemd/system/
        mode: "0644"
      loop: "{{ _edgedetect_agent_templates }}"

    - name: Run those units whenever the agent starts
      ansible.builtin.systemd_service:
        name: "{{ item }}"
        enabled: true
        daemon_reload: true
        state: "{{ omit if item in _edgedetect_agent_port.units and _edgedetect_agent_told is not changed else 'started' }}"
      loop: "{{ _edgedetect_agent_units }}"
