---
# The scapy backend reads from a socket, whose buffer the kernel caps at net.core.rmem_max.
- name: Leave the kernel's limit on socket buffers to the host
  ansible.builtin.file:
    path: "{{ _edgedetect_agent_sysctl }}"
    state: absent
  when: _edgedetect_agent_settings.capture.backend | default('') != 'scapy'

- name: Raise the kernel's limit on socket buffers, and never lower it
  when: _edgedetect_agent_settings.capture.backend | default('') == 'scapy'
  vars:
    _edgedetect_agent_buffer: "{{ _edgedetect_agent_settings.capture.buffer_mb | default(16) | int * 1048576 }}"
    _edgedetect_agent_capped: "{{ _edgedetect_agent_limit.stdout | default(0) | int < _edgedetect_agent_buffer | int }}"
  block:
    - name: Read the limit on socket buffers
      ansible.builtin.command: cat /proc/sys/net/core/rmem_max
      register: _edgedetect_agent_limit
      check_mode: false
      changed_when: false
      failed_when: false

    - name: Set that limit at each boot
      ansible.builtin.copy:
        content: |
          # For capture.buffer_mb of EdgeDetect's scapy backend.
          net.core.rmem_max = {{ _edgedetect_agent_buffer }}
        dest: "{{ _edgedetect_agent_sysctl }}"
        mode: "0644"
      when: _edgedetect_agent_capped | bool

    # A container may not change it. The agent then runs with a smaller buffer, and doctor says so.
    - name: Set that limit now
      ansible.builtin.shell: echo {{ _edgedetect_agent_buffer }} >/proc/sys/net/core/rmem_max
      register: _edgedetect_agent_raised
      changed_when: _edgedetect_agent_raised.rc == 0
      failed_when: false
      when: _edgedetect_agent_capped | bool
