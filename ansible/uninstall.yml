---
# Stop and remove EdgeDetect, on all hosts or those of --limit. Keys, configs, incidents and labels
# stay unless -e edgedetect_purge=true. Debian packages and boot settings always stay.
- name: Uninstall
  hosts: ~edgedetect_(server|agents|holders|bridges)$
  gather_facts: false
  become: true
  vars:
    edgedetect_purge: false
  tasks:
    # A service's user is the first thing made and the last deleted, so a half-made one is found too.
    - name: Find the services
      ansible.builtin.getent:
        database: passwd

    - name: Remove each service
      ansible.builtin.include_role:
        name: edgedetect
        tasks_from: remove
      loop: >-
        {{ ansible_facts.getent_passwd | select('match', 'edgedetect-(lab-)?(agent|holder|aggregator|broker)$')
           | map('replace', 'edgedetect-', '') | sort }}
      loop_control:
        loop_var: _service
      vars:
        edgedetect_kind: "{{ _service | replace('lab-', '') }}"
        edgedetect_instance: "{{ 'lab-' if 'lab-' in _service else '' }}"

    - name: Find the capture units
      ansible.builtin.find:
        paths: /etc/systemd/system
        patterns: [edgedetect-capture@*, edgedetect-mirror@*]
        file_type: any
        recurse: true
      register: _capture

    - name: Give a mirror port back
      ansible.builtin.include_role:
        name: edgedetect_agent
        tasks_from: release-port
      loop: "{{ _capture.files | map(attribute='path') | map('basename') | select('match', 'edgedetect-mirror@.+[.]service') | unique }}"

    - name: Delete the program
      ansible.builtin.file:
        path: "{{ item }}"
        state: absent
      loop: >-
        {{ _capture.files | map(attribute='path')
           + ['/etc/systemd/system/edgedetect-agent.service.wants', '/usr/local/bin/edgedetect', '/opt/edgedetect']
           + ['/etc/sysctl.d/60-edgedetect.conf']
           + ([] if edgedetect_installer | default(false) else ['/var/cache/edgedetect'])
           + (['/etc/edgedetect', '/var/log/edgedetect'] if edgedetect_purge | bool else []) }}
