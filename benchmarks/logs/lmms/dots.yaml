task: dots
dataset_path: json
dataset_kwargs:
  data_files: {test: cases.jsonl}
test_split: test
output_type: generate_until
doc_to_visual: !function hooks.image_of
doc_to_text: question
doc_to_target: answer
generation_kwargs: {max_new_tokens: 16}
metric_list:
  - {metric: exact_match, aggregation: mean, higher_is_better: true}
