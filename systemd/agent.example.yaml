# /etc/edgedetect/agent.yaml. Every key is optional; docs/configuration.md describes them all.
# Check it with: edgedetect agent --config /etc/edgedetect/agent.yaml --check

capture:
  interface: eth0          # by default, that of the default route
  buffer_mb: 16            # 4,096 packets a megabyte; raise it if `doctor` reports drops
  filter: not port 2049    # a pcap filter; by default none

# Whose habits to learn. By default, all private ranges.
local_networks: [192.168.1.0/24]

# Traffic that is never an incident. An entry applies where all of its conditions hold.
allow:
  - {src: 192.168.1.5, class: PortScan}
  - {src: 10.8.0.0/24, until: 2027-06-30}

eve:                       # eve.json, in the state folder
  max_mb: 10
  keep: 4

hook:                      # run for each new incident, which it reads as JSON
  command: [logger, --tag, intrusion]

page:                      # this node's own page; leave the section out to have none
  listen: 0.0.0.0:8780     # it uses TLS unless this is a loopback address

notify:
  urls: []                 # Apprise addresses. They hold secrets, so keep this file private.

metrics:                   # for Prometheus
  listen: 127.0.0.1:9781

power:                     # docs/measuring.md describes the sensors
  sensor: auto

# Leave this section out on a standalone node.
fleet:
  bundle: /etc/edgedetect/agent
  share: /var/lib/edgedetect-agent/share   # where a key share is delivered; the agent deletes it
  seal_for_operator: true  # `fleet incidents` shows real hosts, which the aggregator cannot read
  share_addresses: false   # true sends the aggregator real addresses, not pseudonyms
  share_names: false       # true also sends it device names, domains and MACs
  page_labels: false       # true lets the fleet page confirm and dismiss this node's incidents
