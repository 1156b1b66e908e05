---
- name: Look at the interfaces
  ansible.builtin.shell: ip -json address && ip -json route show default && ls /etc/systemd/system/edgedetect-agent.service.wants 2>/dev/null || true
  register: _edgedetect_agent_network
  check_mode: false
  changed_when: false

- name: Prepare it
  vars:
    _edgedetect_agent_links: "{{ _edgedetect_agent_network.stdout_lines[0] | default('[]') | from_json }}"
    _edgedetect_agent_name: >-
      {{ _edgedetect_agent_interface or (_edgedetect_agent_network.stdout_lines[1] | default('[]') | from_json)[0].dev | default('') }}
    _edgedetect_agent_link: "{{ _edgedetect_agent_links | selectattr('ifname', 'eq', _edgedetect_agent_name) }}"
    # A gateway forwards more slowly without offloads, so by default only a listening port loses them.
    _edgedetect_agent_dedicated: >-
      {{ _edgedetect_agent_link | length > 0 and (
           _edgedetect_agent_link[0].addr_info | selectattr('scope', 'eq', 'global') | selectattr('family', 'eq', 'inet') | length == 0
           if edgedetect_agent_disable_offloads is none else edgedetect_agent_disable_offloads | bool) }}
    _edgedetect_agent_units: >-
      {{ ['edgedetect-capture@' ~ _edgedetect_agent_name | replace('-', '\x2d') ~ '.service'] if _edgedetect_agent_dedicated else [] }}
  block:
    - name: Check that the capture interface exists
      ansible.builtin.fail:
        msg: >-
          {{ 'There is no interface ' ~ _edgedetect_agent_name if _edgedetect_agent_name else 'No interface has a default route' }}.
          Set capture.interface in edgedetect_agent_config to one of {{ _edgedetect_agent_links | map(attribute='ifname') | join(', ') }}.
      when:
        - _edgedetect_agent_links | length > 0
        - _edgedetect_agent_link | length == 0
        - edgedetect_agent_config.capture.files is not defined

    - name: Let go of an interface that is no longer dedicated
      ansible.builtin.systemd_service:
        name: "{{ item }}"
        enabled: false
      loop: "{{ _edgedetect_agent_network.stdout_lines[2:] | select('match', 'edgedetect-capture@') | difference(_edgedetect_agent_units) }}"

    - name: Install the unit that turns off its offloads
      ansible.builtin.copy:
        src: "{{ role_path }}/../../../systemd/edgedetect-capture@.service"
        dest: /etc/systemd/system/
        mode: "0644"
      when: _edgedetect_agent_dedicated

    - name: Run it whenever the agent starts
      ansible.builtin.systemd_service:
        name: "{{ item }}"
        enabled: true
        daemon_reload: true
        state: "{{ omit if item in _edgedetect_agent_network.stdout_lines else 'started' }}"
      loop: "{{ _edgedetect_agent_units }}"
