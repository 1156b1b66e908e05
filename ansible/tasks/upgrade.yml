---
- name: Upgrade a host that is provisioned
  when: ansible_facts.edgedetect.release != ''
  block:
    - name: Install the release and the services
      ansible.builtin.import_tasks: services.yml

    - name: Run doctor
      ansible.builtin.include_role:
        name: edgedetect
        tasks_from: doctor

    - name: Check that the aggregator answers
      ansible.builtin.include_role:
        name: edgedetect
        tasks_from: controller
      when: "'edgedetect_server' in group_names"
      vars:
        edgedetect_arguments: [fleet, status, --timeout, 60, --dir, "{{ _edgedetect_folder }}", --broker, "{{ _edgedetect_controller_broker }}"]

    # A daemon that keeps crashing is active for a moment at each try.
    - name: Check that the services stay up
      ansible.builtin.shell: |
        set -e
        state() { systemctl show --property InvocationID,ActiveState edgedetect-agent edgedetect-aggregator edgedetect-holder; }
        before=$(state)
        sleep 15
        [ "$(state)" = "$before" ] || { echo "A service ended by itself. See its journal." >&2; exit 1; }
      changed_when: false
  rescue:
    - name: Go back to the previous release
      ansible.builtin.shell: |
        set -e
        last={{ ansible_facts.edgedetect.release | quote }}
        # Nothing to undo. A restart could only stop a daemon whose config has since been mistyped.
        [ "$(readlink /opt/edgedetect/current)" != "$last" ] || exit 0
        ln -sfn "$last" /opt/edgedetect/current
        echo restored
        for kind in aggregator holder agent; do
          rm -f /etc/edgedetect/.$kind.started
          [ ! -e /etc/systemd/system/edgedetect-$kind.service ] || systemctl restart edgedetect-$kind
        done
      register: _edgedetect_undone
      changed_when: _edgedetect_undone.stdout != ''

    - name: Stop the upgrade
      ansible.builtin.fail:
        msg: "The upgrade of {{ inventory_hostname }} failed, as shown above. It runs {{ ansible_facts.edgedetect.release | basename }} as before."
