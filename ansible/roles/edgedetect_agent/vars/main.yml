---
_edgedetect_agent_boot: /boot/firmware
_edgedetect_agent_interface: "{{ edgedetect_agent_config.capture.interface | default('', true) }}"
_edgedetect_agent_sensor: "{{ edgedetect_agent_config.power.sensor | default('') }}"
# The unit sees no device, but for the one that a power sensor is read through.
_edgedetect_agent_devices:
  i2c: {PrivateDevices: "no", DevicePolicy: closed, DeviceAllow: char-i2c rw, SupplementaryGroups: i2c}
  pmic: {PrivateDevices: "no", DevicePolicy: closed, DeviceAllow: /dev/vcio rw, SupplementaryGroups: video}
_edgedetect_agent_overrides: "{{ _edgedetect_agent_devices.get(_edgedetect_agent_sensor, {}) | combine(edgedetect_agent_unit) }}"
