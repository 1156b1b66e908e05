---
argument_specs:
  main:
    short_description: Check a host, and learn what is installed on it
    description: The other roles build on this one, and its options hold for every playbook.
    options:
      edgedetect_fleet_dir:
        description: The operator's folder of keys, on the controller. By default beside the inventory.
        type: path
      edgedetect_staging_dir:
        description: Where the controller keeps wheels and packages. By default beside the inventory.
        type: path
      edgedetect_collect_dir:
        description: Where collect.yml writes. By default beside the inventory.
        type: path
      edgedetect_measure:
        description: True, or options of `edgedetect measure`, for collect.yml to run it on each agent.
        type: raw
        default: false
      edgedetect_controller_python:
        description: The Python of the checkout's virtual environment.
        type: path
      edgedetect_fleet_name:
        description: The fleet's name in its topics. Used when the fleet is made.
        type: str
        default: main
      edgedetect_broker_host:
        description: The server's name or address as nodes reach it. By default, the address that Ansible uses.
        type: str
      edgedetect_broker_port:
        description: The broker's TLS port.
        type: int
        default: 8883
      edgedetect_broker_names:
        description: Further names and addresses for the broker's certificate.
        type: list
        elements: str
        default: []
      edgedetect_controller_broker_host:
        description: The broker as the controller reaches it, such as the near end of a tunnel.
        type: str
      edgedetect_key_bits:
        description: The size of the first Paillier key.
        type: int
        choices: [2048, 3072]
        default: 2048
      edgedetect_model_file:
        description: The model that a new fleet starts from, instead of the starter model.
        type: str
        default: ""
      edgedetect_training_file:
        description: Training settings in YAML, on the controller.
        type: str
        default: ""
      edgedetect_min_senders:
        description: The fewest updates that a round needs. 0 restores the default, and null keeps the current value.
        type: int
      edgedetect_server_may_hold_share:
        description: Let an agent on the server hold a key share, which anyone who breaks into the server would then have.
        type: bool
        default: false
      edgedetect_rotate_days:
        description: The age at which the job of schedule.yml replaces the key; 0 removes the job.
        type: int
        default: 30
      edgedetect_offline:
        description: Bring Debian packages from the controller, for a host with no internet.
        type: bool
        default: false
      edgedetect_extras:
        description: Extras of the package to install, such as ckks.
        type: list
        elements: str
        default: []
      edgedetect_debian_mirror:
        description: Where the controller fetches packages for offline hosts.
        type: str
        default: http://deb.debian.org/debian
      edgedetect_debian_security_mirror:
        description: Where the controller fetches security updates for offline hosts.
        type: str
        default: http://deb.debian.org/debian-security
