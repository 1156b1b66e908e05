---
# Not a handler: a run that is cut short would lose it, and leave a broker on its old revocation list.
# The roster and the model are left out, since a running daemon gets them from the broker.
- name: Check whether the service's files have changed
  ansible.builtin.shell: |
    set -o pipefail
    now=$({
      echo {{ '' if _edgedetect_is_broker else _edgedetect_release | quote }}
      cat {{ _edgedetect_config }} /etc/systemd/system/{{ _edgedetect_unit }}.service{,.d/*.conf}
      find {{ _edgedetect_bundle }} -type f ! -name roster ! -name model | LC_ALL=C sort | xargs cat
    } | sha256sum)
    grep -qsxF -- "$now" /etc/edgedetect/.{{ _edgedetect_name }}.started || echo "$now"
  args:
    executable: /bin/bash
  register: _edgedetect_inputs
  changed_when: false

- name: Restart the service with its new files
  when: _edgedetect_inputs.stdout | default('') != ''
  block:
    - name: Check the config with the new release
      ansible.builtin.command: "{{ _edgedetect_release }}/bin/edgedetect {{ edgedetect_kind }} --check --config {{ _edgedetect_config }}"
      changed_when: false
      when: not _edgedetect_is_broker

    - name: Switch to the new release
      ansible.builtin.file:
        src: "{{ _edgedetect_release }}"
        dest: /opt/edgedetect/current
        state: link
      when: not _edgedetect_is_broker

    - name: Restart the {{ _edgedetect_name }}
      ansible.builtin.systemd_service:
        name: "{{ _edgedetect_unit }}"
        state: restarted
        daemon_reload: true

    - name: Record the files that the service started with
      ansible.builtin.copy:
        content: "{{ _edgedetect_inputs.stdout }}\n"
        dest: /etc/edgedetect/.{{ _edgedetect_name }}.started
        mode: "0600"
  rescue:
    - name: Read the service's log
      ansible.builtin.command: journalctl --unit {{ _edgedetect_unit }} --lines 12 --output cat --no-pager
      register: _edgedetect_log
      changed_when: false

    - name: Report why the service does not start
      ansible.builtin.fail:
        msg: "{{ ansible_failed_result.stderr | default('') or _edgedetect_log.stdout or ansible_failed_result.msg }}"

- name: Make sure that the service is running
  ansible.builtin.systemd_service:
    name: "{{ _edgedetect_unit }}"
    state: started
    enabled: "{{ not edgedetect_instance | default('') }}"
