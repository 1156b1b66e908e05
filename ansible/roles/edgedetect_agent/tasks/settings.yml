---
# A config that Ansible did not write is the host's own. The installer changes it in place, and an
# inventory builds on a copy of it, so that a Pi keeps its settings when it joins a fleet.
- name: Read the host's own settings
  when: _edgedetect_agent_own_file != ''
  block:
    - name: Check the host's own settings
      ansible.builtin.command: "{{ _edgedetect_agent_program }} agent --check --config {{ _edgedetect_agent_own_file }}"
      changed_when: false

    - name: Read the host's existing config
      ansible.builtin.slurp:
        src: "{{ _edgedetect_agent_own_file }}"
      register: _edgedetect_agent_own
      no_log: true

    - name: Keep a copy of the config as it was
      ansible.builtin.copy:
        src: /etc/edgedetect/agent.yaml
        dest: /etc/edgedetect/agent.{{ 'yaml.before' if edgedetect_installer | default(false) else 'local.yaml' }}
        remote_src: true
        mode: "0600"
      diff: false
      when: _edgedetect_agent_own_file == '/etc/edgedetect/agent.yaml' and not _edgedetect_agent_config_stands
