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
  rescue:
    - name: Go back to the last release
      ansible.builtin.shell: |
        set -e
        ln -sfn {{ ansible_facts.edgedetect.release | quote }} /opt/edgedetect/current
        for kind in aggregator holder agent; do
          rm -f /etc/edgedetect/.$kind.started
          [ ! -e /etc/systemd/system/edgedetect-$kind.service ] || systemctl restart edgedetect-$kind
        done
      changed_when: true

    - name: Stop the upgrade
      ansible.builtin.fail:
        msg: "{{ inventory_hostname }} failed, as shown above, and runs {{ ansible_facts.edgedetect.release | basename }} again."
