# /etc/edgedetect/holder.yaml, for a server that holds a key share and watches no traffic.
# Check it with: edgedetect holder --config /etc/edgedetect/holder.yaml --check

state_dir: /var/lib/edgedetect-holder       # leave it out of backups
fleet:
  bundle: /etc/edgedetect/holder
  share: /var/lib/edgedetect-holder/share   # where the share is delivered; the holder deletes it
