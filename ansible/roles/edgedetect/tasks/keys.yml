---
# Only hosts that answered are enrolled, so that no share is dealt to one that cannot take it.
- name: Bring the operator's folder in line with the inventory
  vars:
    _edgedetect_chosen: "{{ groups.edgedetect_ready | intersect(edgedetect_admitted | default(groups.edgedetect_ready)) | difference(_edgedetect_revoked) }}"
    _edgedetect_shared_host: "{{ inventory_hostname in _edgedetect_nodes }}"
    _edgedetect_shareless: "{{ inventory_hostname if _edgedetect_shared_host and not edgedetect_server_may_hold_share | bool else '' }}"
    _edgedetect_agents: "{{ groups.edgedetect_agents | default([]) | select('in', _edgedetect_chosen) }}"
    _edgedetect_holders: "{{ groups.edgedetect_holders | default([]) | select('in', _edgedetect_chosen) }}"
    _edgedetect_settings: >-
      {{ (['--training', edgedetect_training_file | expanduser] if edgedetect_training_file else [])
         + ([] if edgedetect_min_senders is none else ['--min-senders', edgedetect_min_senders]) }}
  block:
    - name: Say what an agent on the server means for the key
      ansible.builtin.debug:
        msg: >-
          {% if _edgedetect_shareless %}The agent on {{ inventory_hostname }} holds no key share, so training needs three other nodes.
          {% else %}The agent on {{ inventory_hostname }} may hold a key share. Whoever breaks into that one host then has the aggregator
          and a share, so the fleet tolerates one compromised node fewer than `fleet status` says. With three holders, that host
          and one more can read every site's update.{% endif %}
      when: _edgedetect_shared_host

    - name: Make the fleet's keys
      ansible.builtin.import_tasks: fleet.yml
      when: (_edgedetect_folder ~ '/fleet.json') is not file
      vars:
        edgedetect_command: >-
          {{ ['init', '--name', edgedetect_fleet_name, '--key-bits', edgedetect_key_bits, '--aggregator-host', _edgedetect_shareless]
             + _edgedetect_addresses + _edgedetect_settings + _edgedetect_agents
             + _edgedetect_holders | map('regex_replace', '^', '--server=')
             + (['--model', edgedetect_model_file | expanduser] if edgedetect_model_file else []) }}

    - name: Renew the certificates that expire within a year
      ansible.builtin.import_tasks: fleet.yml
      vars:
        edgedetect_command: "{{ ['renew'] + _edgedetect_addresses }}"

    - name: Keep key shares off the server
      ansible.builtin.import_tasks: fleet.yml
      when: >-
        (_edgedetect_folder ~ '/fleet.json') is file
        and _edgedetect_shareless != (lookup('file', _edgedetect_folder ~ '/fleet.json') | from_json).aggregator_host | default('')
      vars:
        edgedetect_command: [configure, --offline, --aggregator-host, "{{ _edgedetect_shareless }}"]

    - name: Enroll new key holders
      ansible.builtin.import_tasks: fleet.yml
      when: _edgedetect_holders | length > 0
      vars:
        edgedetect_command: "{{ ['enroll', '--offline', '--server'] + _edgedetect_holders }}"

    - name: Enroll new agents
      ansible.builtin.import_tasks: fleet.yml
      when: _edgedetect_agents | length > 0
      vars:
        edgedetect_command: "{{ ['enroll', '--offline'] + _edgedetect_agents }}"

    - name: Apply the training settings
      ansible.builtin.import_tasks: fleet.yml
      when: _edgedetect_settings | length > 0
      vars:
        edgedetect_command: "{{ ['configure', '--offline'] + _edgedetect_settings }}"

    - name: Assign the nodes to their sites' bridges
      ansible.builtin.include_tasks: fleet.yml
      loop: "{{ groups.edgedetect_bridges | default([]) | select('in', groups.edgedetect_ready) }}"
      vars:
        edgedetect_command: >-
          {{ ['bridge', item, '--address', _edgedetect_bridge_addresses[item]]
             + _edgedetect_nodes | map('extract', hostvars) | selectattr('edgedetect_bridge', 'defined')
               | selectattr('edgedetect_bridge', 'eq', item) | map(attribute='inventory_hostname')
               | select('in', _edgedetect_issued.serials | default({})) }}
