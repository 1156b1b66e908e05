---
# Copy this to inventory.yml. Only the hosts are required; docs/deployment.md lists the options.
edgedetect_server:
  hosts:
    server.example.org:

edgedetect_agents:
  hosts:
    kitchen:
      ansible_host: 192.168.1.21
    office:
      ansible_host: 192.168.1.22
    shop:
      ansible_host: 192.168.1.23
      # A second adapter, on the switch's mirror port. Any key of agent.yaml may stand here.
      edgedetect_agent_config:
        capture:
          interface: eth1
  vars:
    ansible_user: pi
