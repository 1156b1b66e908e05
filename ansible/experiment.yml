---
# Train on a public data set through the real hosts, beside the fleet and apart from its model.
# -e edgedetect_experiment_data=FILE,... -e edgedetect_experiment_test=FILE
# Run it again to go on after an interruption, or give up with -e edgedetect_experiment_abandon=true.
- name: Check the hosts
  ansible.builtin.import_playbook: plays/survey.yml

- name: Run an experiment
  hosts: edgedetect_server:edgedetect_agents:&edgedetect_ready
  gather_facts: false
  become: true
  any_errors_fatal: true
  tasks:
    - name: Run or remove the experiment
      ansible.builtin.include_role:
        name: edgedetect_experiment
        tasks_from: "{{ 'remove' if edgedetect_experiment_abandon | default(false) | bool else 'main' }}"
