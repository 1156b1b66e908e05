---
- name: Check that the host is provisioned
  ansible.builtin.assert:
    that: ansible_facts.edgedetect.release != ''
    fail_msg: EdgeDetect is not installed on this host. Run site.yml first.
    quiet: true

- name: Run the experiment
  vars:
    edgedetect_instance: lab-
    edgedetect_instance_dir: "{{ _edgedetect_experiment_dir }}/fleet"
    edgedetect_instance_port: "{{ edgedetect_experiment_port }}"
    _edgedetect_experiment_leads: "{{ 'edgedetect_server' in group_names }}"
    _edgedetect_experiment_plan: "{{ hostvars[groups.edgedetect_server[0]]._edgedetect_result.stdout | from_json }}"
  block:
    - name: Divide the data among the nodes
      ansible.builtin.include_role:
        name: edgedetect
        tasks_from: controller
      when: _edgedetect_experiment_leads
      vars:
        edgedetect_arguments: >-
          {{ ['experiment', 'prepare', '--json', '-o', _edgedetect_experiment_dir]
             + (edgedetect_experiment_data.split(',') if edgedetect_experiment_data is string else edgedetect_experiment_data) | map('expanduser')
             + ['--test', edgedetect_experiment_test | expanduser, '--split', edgedetect_experiment_split,
                '--seed', edgedetect_experiment_seed, '--rounds', edgedetect_experiment_rounds,
                '--recipe', edgedetect_experiment_recipe, '--encryption', edgedetect_experiment_encryption]
             + (['--compression', edgedetect_experiment_compression] if edgedetect_experiment_compression else [])
             + _edgedetect_experiment_nodes | map('regex_replace', '^', '--node=') + edgedetect_experiment_options }}

    # An interrupted run of the same experiment has left its keys, and goes on where it was.
    - name: Remove any other experiment
      ansible.builtin.include_tasks: remove.yml
      when: _edgedetect_experiment_plan.changed or (edgedetect_instance_dir ~ '/fleet.json') is not file

    - name: Make the experiment's keys
      ansible.builtin.include_role:
        name: edgedetect
        tasks_from: fleet
      when: _edgedetect_experiment_leads and (edgedetect_instance_dir ~ '/fleet.json') is not file
      vars:
        edgedetect_command: "{{ ['init', '--name', 'lab'] + _edgedetect_addresses + _edgedetect_experiment_plan.init_options + _edgedetect_experiment_nodes }}"

    - name: Deliver the shards
      ansible.builtin.copy:
        src: "{{ _edgedetect_experiment_dir }}/shards/{{ inventory_hostname }}.npz"
        dest: /etc/edgedetect/lab-agent/
        mode: "0644"
      diff: false
      when: not _edgedetect_experiment_leads

    - name: Start the experiment's daemons
      ansible.builtin.include_role:
        name: edgedetect
        tasks_from: service
      loop: "{{ _edgedetect_experiment_kinds }}"
      loop_control:
        loop_var: edgedetect_kind
      vars:
        edgedetect_party: "{{ inventory_hostname if edgedetect_kind == 'agent' else edgedetect_kind }}"
        edgedetect_settings: "{{ _edgedetect_experiment_settings[edgedetect_kind] }}"
        edgedetect_overrides: "{{ edgedetect_agent_unit | default({}) if edgedetect_kind == 'agent' else {} }}"

    - name: Deliver the experiment's key shares
      ansible.builtin.include_role:
        name: edgedetect
        tasks_from: share
      vars:
        edgedetect_kind: agent

    - name: Train, and write the report
      ansible.builtin.include_role:
        name: edgedetect
        tasks_from: controller
      when: _edgedetect_experiment_leads
      loop: [run, report]
      loop_control:
        loop_var: _edgedetect_experiment_step
      vars:
        edgedetect_arguments: >-
          {{ ['experiment', 'run', _edgedetect_experiment_dir, '--broker', _edgedetect_controller_broker] if _edgedetect_experiment_step == 'run'
             else ['report', _edgedetect_experiment_dir, '-o', _edgedetect_experiment_dir ~ '/report'] }}

    - name: Remove the experiment from the hosts
      ansible.builtin.include_tasks: remove.yml

    - name: Say where the report is
      ansible.builtin.debug:
        msg: "{{ _edgedetect_experiment_dir }}/report/report.html"
      when: _edgedetect_experiment_leads
