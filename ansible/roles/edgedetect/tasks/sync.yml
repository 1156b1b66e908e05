---
- name: Catch up with the fleet
  ansible.builtin.import_tasks: fleet.yml
  vars:
    edgedetect_command: [sync, --broker, "{{ _edgedetect_controller_broker }}"]
