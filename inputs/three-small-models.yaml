# The study that ships in evidence/three-small-models: every generated probe, with the blind control.
# Registering this draws the same cases, with the reading rules of the day. To ask the very registration that ships,
# use: eyechart run --inputs three-small-models --model M
name: three-small-models
seed: 2027
control: blind
probes:
  - {name: counting, n: 40}
  - {name: color, n: 40}
  - {name: color_binding, n: 40}
  - {name: spatial, n: 40}
  - {name: size_compare, n: 40}
  - {name: ocr, n: 40}
  - {name: text_read, n: 40}
  - {name: temporal_order, n: 40}
  - {name: presence, n: 40}
  - {name: negation, n: 20}  # pairs
  - {name: counterfactual, n: 20}  # pairs
  - {name: occlusion, n: 40}
  - {name: gauge, n: 40}
  - {name: clock, n: 40}
  - {name: path_tracing, n: 40}
  - {name: altered_pattern, n: 40}
models:
  - {name: "hf:HuggingFaceTB/SmolVLM-256M-Instruct", tiling: false, max_tokens: 32}
  - {name: "hf:HuggingFaceTB/SmolVLM-500M-Instruct", tiling: false, max_tokens: 32}
  - {name: "hf:Salesforce/blip-vqa-base", tiling: false, max_tokens: 32}
