# Do models take the crisp circle to be the nearer one? 120 cases x 6 prompts x 3 reps x 6 models: 12,960 paid calls.
# It needs ANTHROPIC_API_KEY and OPENAI_API_KEY. See what it would send first:
#   eyechart run -c inputs/occlusion.yaml -o results/occlusion --dry-run
# Add --blur-sweep for the 96 cases that vary the blur from 0 to 20 px.
name: occlusion
seed: 0
reps: 3
probes: [occlusion]
prompts: [neutral, minimal, foreground, psychophysics, cot, thinking]
hypotheses:
  - probe: occlusion
    factor: crisp_on_top
    level: "false"
    direction: lower
    claim: Accuracy is lower when the blurred circle is in front.
  - probe: occlusion
    factor: prompt
  - probe: occlusion
    factor: model
models:
  - anthropic:claude-opus-4-6
  - anthropic:claude-sonnet-4-6
  - anthropic:claude-haiku-4-5
  - openai:gpt-5.4
  - openai:gpt-5.4-mini
  - openai:gpt-5.4-nano
