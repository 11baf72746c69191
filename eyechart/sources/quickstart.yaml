# What `eyechart run` asks when it is given nothing else: 12 cases, on a model that needs no key or GPU.
name: quickstart
seed: 0
probes:
  - name: counting
    n: 6
    levels: [1, 2, 3, 4, 6, 9]
  - name: negation
    n: 3  # pairs
models:
  - name: hf:HuggingFaceTB/SmolVLM-256M-Instruct
    tiling: false  # its own preprocessing enlarges each image into 17 tiles, which is slow on a processor
    max_tokens: 32
