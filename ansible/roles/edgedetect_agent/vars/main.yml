---
_edgedetect_agent_boot: /boot/firmware
_edgedetect_agent_interface: "{{ edgedetect_agent_config.capture.interface | default('', true) }}"
