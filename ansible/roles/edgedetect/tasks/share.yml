---
# Takes edgedetect_kind. The share leaves the controller once the node has stored it.
- name: Move the key share to its holder
  when: _edgedetect_share is file
  vars:
    _edgedetect_share: "{{ _edgedetect_folder }}/bundles/{{ inventory_hostname }}/share"
    _edgedetect_inbox: /var/lib/{{ _edgedetect_unit }}/share
  block:
    - name: Hand it over to the node
      ansible.builtin.command:
        argv:
          - runuser
          - --user={{ _edgedetect_unit }}
          - --
          - sh
          - -c
          - umask 077 && base64 --decode >"$0.new" && mv "$0.new" "$0"
          - "{{ _edgedetect_inbox }}"
        stdin: "{{ lookup('pipe', 'base64 <' ~ _edgedetect_share | quote) }}"
      changed_when: true
      no_log: true

    - name: Wait until the node has stored the key share
      ansible.builtin.wait_for:
        path: "{{ _edgedetect_inbox }}"
        state: absent
        timeout: 180
        msg: The node has not stored its key share. Read `journalctl -u {{ _edgedetect_unit }}`, and run this again.

    - name: Delete the key share from the controller
      ansible.builtin.file:
        path: "{{ _edgedetect_share }}"
        state: absent
      delegate_to: localhost
      become: false
      vars:
        ansible_become: false
