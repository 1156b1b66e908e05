---
- name: Install Debian packages
  when: _edgedetect_missing | length > 0
  vars:
    _edgedetect_missing: "{{ edgedetect_packages | difference(ansible_facts.edgedetect.packages) }}"
    _edgedetect_archive: /opt/edgedetect/staged/packages.tar
  block:
    - name: Send the staged packages
      ansible.builtin.copy:
        src: "{{ (_edgedetect_staging.stdout | from_json).packages[ansible_facts.edgedetect.system] }}"
        dest: "{{ _edgedetect_archive }}"
        mode: "0644"
      diff: false
      when: edgedetect_offline | bool

    - name: Install the missing Debian packages
      ansible.builtin.script:
        cmd: install-packages.sh {{ _edgedetect_archive if edgedetect_offline | bool else '-' }} {{ _edgedetect_missing | join(' ') }}
      changed_when: true
