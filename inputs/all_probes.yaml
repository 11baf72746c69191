# The six-probe suite: 2,800 cases. Name the model on the command line:
#   eyechart run -c inputs/all_probes.yaml --model hf:HuggingFaceTB/SmolVLM-256M-Instruct -o results/suite
name: all-probes
seed: 0
probes:
  - {name: counting, n: 500}
  - {name: color, n: 300}
  - {name: spatial, n: 400}
  - {name: negation, n: 300}  # pairs
  - {name: ocr, n: 500}
  - {name: counterfactual, n: 250}  # pairs
