# Qwen2.5-VL 7B on the six-probe suite, on one GPU. Its registration is that of all_probes.yaml.
#   eyechart run -c inputs/qwen-vl.yaml -o results/qwen-vl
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
  - name: hf:Qwen/Qwen2.5-VL-7B-Instruct
    device: cuda
    dtype: bfloat16
    max_tokens: 32
