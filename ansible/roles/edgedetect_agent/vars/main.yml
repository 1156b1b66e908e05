---
_edgedetect_agent_boot: /boot/firmware
_edgedetect_agent_unmanaged: /etc/NetworkManager/conf.d/90-edgedetect.conf
_edgedetect_agent_sysctl: /etc/sysctl.d/60-edgedetect.conf
_edgedetect_agent_program: /opt/edgedetect/releases/{{ _edgedetect_wanted.name }}/bin/edgedetect
_edgedetect_agent_own_file: "{{ ansible_facts.edgedetect.own_config }}"
_edgedetect_agent_own_settings: "{{ _edgedetect_agent_own.content | default('') | b64decode | from_yaml or {} }}"
# With no server the node's own page is the only one, so a new config turns it on.
_edgedetect_agent_first_settings: >-
  {{ _edgedetect_agent_own_settings if _edgedetect_agent_own_file
     else {} if groups.edgedetect_server | default([]) else {'page': {'listen': '0.0.0.0:8780'}} }}
_edgedetect_agent_layers: >-
  {{ ([_edgedetect_agent_first_settings] + _edgedetect_layers.agent + [edgedetect_agent_config]) | select }}
_edgedetect_agent_allowed: "{{ _edgedetect_agent_layers | map(attribute='allow', default=[]) | select | flatten(1) | unique(case_sensitive=true) }}"
_edgedetect_agent_settings: >-
  {{ {} | combine(_edgedetect_agent_layers, {'allow': _edgedetect_agent_allowed} if _edgedetect_agent_allowed else {}, recursive=true) }}
# The installer leaves a config, with its comments, as it is unless an option changes it.
_edgedetect_agent_config_stands: >-
  {{ edgedetect_installer | default(false) and _edgedetect_agent_own_file == '/etc/edgedetect/agent.yaml'
     and _edgedetect_agent_own_settings | combine(edgedetect_agent_config, recursive=true) == _edgedetect_agent_own_settings }}
