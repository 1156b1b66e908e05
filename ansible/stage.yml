---
# Fetch all that hosts will need while the controller has internet. It contacts no host.
# Optional: -e edgedetect_stage_for=trixie-arm64,bookworm-amd64
- name: Stage wheels and packages
  hosts: all[0]
  gather_facts: false
  tasks:
    - name: Fetch the wheels and packages
      ansible.builtin.include_role:
        name: edgedetect
        tasks_from: stage
      vars:
        edgedetect_systems: "{{ (edgedetect_stage_for | default('bookworm-arm64,trixie-arm64,bookworm-amd64,trixie-amd64')).split(',') }}"
        edgedetect_platforms: "{{ edgedetect_systems | map('replace', 'bookworm', '3.11') | map('replace', 'trixie', '3.13') }}"
