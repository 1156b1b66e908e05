---
edgedetect_experiment_name: experiment
edgedetect_experiment_dir: "{{ inventory_dir }}/experiments/{{ edgedetect_experiment_name }}"
edgedetect_experiment_split: iid
edgedetect_experiment_seed: 0
edgedetect_experiment_rounds: 60
edgedetect_experiment_recipe: default
edgedetect_experiment_compression: ""
edgedetect_experiment_encryption: paillier
edgedetect_experiment_options: []
edgedetect_experiment_port: 8884
