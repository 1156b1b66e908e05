---
- name: Publish the roster
  ansible.builtin.import_tasks: fleet.yml
  vars:
    edgedetect_command: [publish, --broker, "{{ _edgedetect_controller_broker }}"]

- name: Check that the nodes have the roster
  when: not ansible_check_mode
  vars:
    _edgedetect_roster: "{{ _edgedetect_report.stdout | from_json }}"
  block:
    - name: Wait for the nodes that this run has reached
      ansible.builtin.command:
        argv: "{{ _edgedetect_cli + ['fleet', 'status', '--json', '--dir', _edgedetect_folder, '--broker', _edgedetect_controller_broker] }}"
      delegate_to: localhost
      become: false
      vars:
        ansible_become: false
      register: _edgedetect_status
      changed_when: false
      retries: 20
      delay: 3
      until: >-
        _edgedetect_status.rc == 0 and (_edgedetect_status.stdout | from_json).nodes
        | selectattr('name', 'in', groups.edgedetect_served | default([]))
        | rejectattr('roster', 'eq', _edgedetect_roster.roster) | length == 0
      # A node that stays away is named below, and its doctor gives the cause.
      failed_when: _edgedetect_status.rc != 0
      ignore_errors: true # noqa: ignore-errors

    - name: Show the fleet's status
      ansible.builtin.debug:
        msg: >-
          {{ [_edgedetect_roster.text.splitlines()[0]] + (_edgedetect_status.stdout | from_json).nodes
             | rejectattr('roster', 'eq', _edgedetect_roster.roster) | map(attribute='name')
             | map('regex_replace', '$', ' has not acknowledged it yet.') }}

    - name: Check that no share is left on the controller
      ansible.builtin.fail:
        msg: >-
          The key shares of {{ _edgedetect_roster.shares | join(', ') }} are still in {{ _edgedetect_folder }}.
          Run site.yml when those hosts are up, or revoke them.
      when: _edgedetect_roster.shares | length > 0
