---
- name: Check that there is one server
  ansible.builtin.assert:
    that: groups.edgedetect_server | default([]) | length == 1
    fail_msg: Put exactly one host in the group edgedetect_server, as inventory.example.yml does.
    quiet: true

- name: Check the groups and the controller
  ansible.builtin.fail:
    msg: "{{ _edgedetect_problems | select | join(' ') }}"
  when: _edgedetect_problems | select | length > 0
  vars:
    _edgedetect_bridges: "{{ groups.edgedetect_bridges | default([]) }}"
    _edgedetect_unknown: >-
      {{ _edgedetect_nodes | map('extract', hostvars) | map(attribute='edgedetect_bridge', default='')
         | select | difference(_edgedetect_bridges) }}
    _edgedetect_problems:
      - >-
        {% if _edgedetect_server in _edgedetect_nodes + _edgedetect_bridges %}
        {{ _edgedetect_server }} is the server, which must never hold a key share. Take it out of the other groups.{% endif %}
      - >-
        {% if _edgedetect_nodes | unique | length < _edgedetect_nodes | length %}
        A host is in both edgedetect_agents and edgedetect_holders. Choose one.{% endif %}
      - >-
        {% if _edgedetect_unknown %}
        edgedetect_bridge names {{ _edgedetect_unknown | first }}, which is not in the group edgedetect_bridges.{% endif %}
      - >-
        {% if edgedetect_controller_python is not file %}
        There is no {{ edgedetect_controller_python }}. Run `scripts/setup -- --group deploy` in the checkout.{% endif %}
