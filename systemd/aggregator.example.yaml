# /etc/edgedetect/aggregator.yaml. docs/fleet.md and docs/monitoring.md describe every key.
# Check it with: edgedetect aggregator --config /etc/edgedetect/aggregator.yaml --check

bundle: /etc/edgedetect/aggregator          # required
state_dir: /var/lib/edgedetect-aggregator   # required

training:
  wake_on_labels: true     # train when a site's labels change
  every_hours: 168         # and on this schedule,
  scheduled_rounds: 20     # for this many rounds; 0 turns the schedule off
  deadline_seconds: 120    # after this, a round goes ahead if it has enough updates

keep:
  incidents: 1000000
  models: 100

page:
  listen: 127.0.0.1:8780

metrics:                   # for Prometheus
  listen: 127.0.0.1:9782

notify:
  urls: []                 # Apprise addresses. They hold secrets, so keep this file private.
