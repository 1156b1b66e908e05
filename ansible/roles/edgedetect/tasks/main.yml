---
- name: Leave out a revoked node
  when: inventory_hostname in _edgedetect_revoked and inventory_hostname != _edgedetect_server
  block:
    - name: Report that the node is revoked
      ansible.builtin.debug:
        msg: "{{ inventory_hostname }} is revoked. Take it out of the inventory, or admit it again with add-node.yml."

    - name: Skip the revoked node
      ansible.builtin.meta: end_host

- name: Gather facts about the host
  edgedetect_facts:

- name: Check that the host can run EdgeDetect
  ansible.builtin.fail:
    msg: "{{ _edgedetect_problems | select | join(' ') }}"
  when: _edgedetect_problems | select | length > 0
  vars:
    _edgedetect_host: "{{ ansible_facts.edgedetect }}"
    _edgedetect_authority: "{{ _edgedetect_folder }}/bundles/operator/ca.pem"
    _edgedetect_strangers: "{{ _edgedetect_host.bundles | map(attribute='name') | difference([inventory_hostname, 'aggregator']) }}"
    _edgedetect_problems:
      - >-
        {% if _edgedetect_host.architecture not in ['arm64', 'amd64'] %}
        This system is {{ _edgedetect_host.architecture }}. Install the 64-bit Raspberry Pi OS.{% endif %}
      - >-
        {% if _edgedetect_host.python not in ['3.11', '3.12', '3.13'] %}
        This host has Python {{ _edgedetect_host.python }}, but EdgeDetect needs 3.11 to 3.13. Use Bookworm or Trixie.{% endif %}
      - "{% if not _edgedetect_host.systemd %}This host does not run systemd.{% endif %}"
      - >-
        {% if not _edgedetect_host.release and _edgedetect_host.free_mb < 800 %}
        Only {{ _edgedetect_host.free_mb }} MB are free in /opt, but EdgeDetect needs 800 MB, which leaves room for an upgrade.{% endif %}
      - >-
        {% if _edgedetect_strangers %}
        This host holds the identity of {{ _edgedetect_strangers | first }}, so its SD card was cloned, or it was renamed.
        Run uninstall.yml on it with edgedetect_purge=true, then add-node.yml and rotate.yml.{% endif %}
      - >-
        {% if _edgedetect_host.bundles and not _edgedetect_server %}
        This host is in a fleet, so it needs an inventory that names that fleet's server.
        {% elif _edgedetect_host.bundles and (_edgedetect_authority is not file
           or _edgedetect_host.bundles[0].authority != lookup('file', _edgedetect_authority) | hash('sha256')) %}
        This host is in a fleet whose keys are not in {{ _edgedetect_folder }}. Put your backup there and run restore.yml.
        To start afresh, run uninstall.yml with edgedetect_purge=true.{% endif %}
      - >-
        {% if _edgedetect_host.roster > _edgedetect_issued.roster > 0 and not edgedetect_restoring | default(false) %}
        {{ _edgedetect_folder }} is out of date: it has roster {{ _edgedetect_issued.roster }},
        and the fleet has roster {{ _edgedetect_host.roster }}.
        Run restore.yml first, or revoked nodes would be let back in.{% endif %}

- name: Record that the host passed its checks
  ansible.builtin.group_by:
    key: edgedetect_ready
  changed_when: false
