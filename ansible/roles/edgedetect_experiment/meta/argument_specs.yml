---
argument_specs:
  main:
    short_description: Train on a data set through a second set of daemons, and write the report
    options:
      edgedetect_experiment_data:
        description: Files or folders of labelled flows, on the controller.
        type: list
        elements: path
        required: true
      edgedetect_experiment_test:
        description: The test data on which to score the models.
        type: path
        required: true
      edgedetect_experiment_name:
        description: The experiment's name, which is also that of its folder.
        type: str
        default: experiment
      edgedetect_experiment_dir:
        description: Its folder on the controller. By default experiments/NAME beside the inventory.
        type: path
      edgedetect_experiment_split:
        description: iid, dirichlet:A or one-site-per-class.
        type: str
        default: iid
      edgedetect_experiment_seed:
        description: The random seed for the split and the first model.
        type: int
        default: 0
      edgedetect_experiment_rounds:
        description: How many rounds to train.
        type: int
        default: 60
      edgedetect_experiment_recipe:
        description: As for `edgedetect simulate`.
        type: str
        default: default
      edgedetect_experiment_compression:
        description: By default the recipe's.
        type: str
        default: ""
      edgedetect_experiment_encryption:
        description: For ckks, the hosts need that extra in edgedetect_extras.
        type: str
        choices: [paillier, paillier-3072, paillier-per-coordinate, ckks, none]
        default: paillier
      edgedetect_experiment_options:
        description: Further options of `edgedetect experiment prepare`.
        type: list
        elements: str
        default: []
      edgedetect_experiment_port:
        description: The TLS port of its broker, on the server.
        type: int
        default: 8884
