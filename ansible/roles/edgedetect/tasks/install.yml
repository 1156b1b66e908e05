---
# The release is only put beside the running one. A service takes it up once its config passes.
- name: Note what the host needs
  ansible.builtin.set_fact:
    _edgedetect_staged_system: "{{ ansible_facts.edgedetect.system if edgedetect_offline | bool else '' }}"

- name: Prepare the packages on the controller
  ansible.builtin.import_tasks: stage.yml
  vars:
    edgedetect_platforms: "{{ ansible_play_batch | map('extract', hostvars, ['ansible_facts', 'edgedetect', 'platform']) | unique }}"
    edgedetect_systems: "{{ ansible_play_batch | map('extract', hostvars, '_edgedetect_staged_system') | select | unique }}"

- name: Choose the release
  ansible.builtin.set_fact:
    _edgedetect_wanted: "{{ (_edgedetect_staging.stdout | from_json).releases[ansible_facts.edgedetect.platform] }}"

- name: Install the release
  when: _edgedetect_wanted.name not in ansible_facts.edgedetect.releases
  block:
    - name: Send the wheels
      ansible.builtin.copy:
        src: "{{ item }}"
        dest: /opt/edgedetect/staged/
        mode: "0644"
        directory_mode: "0755"
      loop: ["{{ _edgedetect_wanted.wheels }}", "{{ _edgedetect_wanted.wheel }}"]
      loop_control:
        label: "{{ item | basename }}"
      diff: false

    - name: Make the release's virtual environment
      ansible.builtin.script:
        cmd: >-
          install-release.sh /opt/edgedetect/releases/{{ _edgedetect_wanted.name }}
          /opt/edgedetect/staged/{{ _edgedetect_wanted.wheels | basename }}
          /opt/edgedetect/staged/{{ _edgedetect_wanted.wheel | basename }}
        creates: /opt/edgedetect/releases/{{ _edgedetect_wanted.name }}/installed
