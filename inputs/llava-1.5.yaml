# LLaVA-1.5 7B on the six-probe suite, on one GPU. Its registration is that of all_probes.yaml.
#   eyechart run -c inputs/llava-1.5.yaml -o results/llava-1.5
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
  - name: hf:llava-hf/llava-1.5-7b-hf
    device: cuda
    dtype: float16
    max_tokens: 32
