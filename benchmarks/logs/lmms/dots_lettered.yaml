include: dots.yaml
task: dots_lettered
doc_to_text: !function hooks.lettered
doc_to_target: !function hooks.letter
process_results: !function hooks.marked
metric_list:
  - {metric: dots_accuracy, aggregation: !function hooks.mean, higher_is_better: true}
