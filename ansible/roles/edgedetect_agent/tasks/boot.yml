---
- name: Read the kernel's command line
  ansible.builtin.slurp:
    src: "{{ _edgedetect_agent_boot }}/cmdline.txt"
  register: _edgedetect_agent_cmdline
  failed_when: false

- name: Check that this is a Raspberry Pi
  ansible.builtin.assert:
    that: _edgedetect_agent_cmdline.content is defined
    fail_msg: There is no {{ _edgedetect_agent_boot }}/cmdline.txt. The memory cgroup and INA219 options are for Raspberry Pi OS.
    quiet: true

- name: Turn on the memory cgroup
  ansible.builtin.replace:
    path: "{{ _edgedetect_agent_boot }}/cmdline.txt"
    # The firmware reads only the first line.
    regexp: '\A(?!.*\bcgroup_enable=memory\b)(.*\S)'
    replace: '\1 cgroup_enable=memory'
  when: edgedetect_agent_memory_cgroup | bool
  register: _edgedetect_agent_cgroup

- name: Describe the INA219 to the kernel
  when: edgedetect_agent_ina219 | bool
  block:
    - name: Compile the INA219's overlay
      ansible.builtin.shell:
        cmd: |
          set -e
          draft=$(mktemp) overlay={{ _edgedetect_agent_boot }}/overlays/edgedetect-ina219.dtbo
          trap 'rm "$draft"' EXIT
          dtc -q -@ -I dts -O dtb -o "$draft"
          cmp -s "$draft" "$overlay" || { cp "$draft" "$overlay"; echo changed; }
        stdin: "{{ lookup('template', 'ina219.dts.j2') }}"
      register: _edgedetect_agent_overlay
      changed_when: _edgedetect_agent_overlay.stdout == 'changed'

    - name: Load the overlay at boot
      ansible.builtin.blockinfile:
        path: "{{ _edgedetect_agent_boot }}/config.txt"
        marker: "# {mark} EdgeDetect"
        block: |
          [all]
          dtoverlay=edgedetect-ina219
      register: _edgedetect_agent_firmware

- name: Apply the boot settings
  when: _edgedetect_agent_cgroup is changed or _edgedetect_agent_overlay is changed or _edgedetect_agent_firmware is changed
  block:
    - name: Reboot
      ansible.builtin.reboot:
      when: edgedetect_agent_reboot | bool

    - name: Ask for a reboot
      ansible.builtin.debug:
        msg: Reboot {{ inventory_hostname }} for its new boot settings to take effect.
      when: not edgedetect_agent_reboot | bool
