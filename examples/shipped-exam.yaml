# The exam that ships: the fourteen ladders, the ring and the grating, with all three answers for one model.
probes: [letter_size, letter_contrast, letter_color, letter_noise, letter_fragments, letter_crowding, letter_canvas,
         counting, search, embedded, path_tracing, maze, difference, pointing, acuity, contrast]
tiling: false
dtype: float32
max_tokens: 32
models:
  - name: hf:HuggingFaceTB/SmolVLM-500M-Instruct
    why: true
  - name: hf:HuggingFaceTB/SmolVLM-256M-Instruct
