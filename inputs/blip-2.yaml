# BLIP-2 (OPT 2.7B) on the six-probe suite, on one GPU. Its registration is that of all_probes.yaml.
#   eyechart run -c inputs/blip-2.yaml -o results/blip-2
name: all-probes
seed: 0
probes:
  - {name: counting, n: 500}
  - {name: color, n: 300}
  - {name: spatial, n: 400}
  - {name: negation, n: 300}  # pairs
  - {name: ocr, n: 500}
  - {name: counterfactual, n: 250}  # pairs
models:
  - name: hf:Salesforce/blip2-opt-2.7b
    device: cuda
    dtype: float16
    max_tokens: 32
