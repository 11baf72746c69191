# What `make run` asks: three ladders of the exam, in about 100 calls.
probes: [letter_size, letter_contrast, letter_noise]
n: 24
models:
  - name: hf:HuggingFaceTB/SmolVLM-256M-Instruct
    tiling: false  # its own preprocessing enlarges each image into 17 tiles, which is slow on a processor
    max_tokens: 32
