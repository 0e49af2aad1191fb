task: local_capitals
dataset_path: json
dataset_kwargs:
  data_files:
    test: capitals.jsonl
test_split: test
output_type: generate_until
description: "Country: Spain\nCapital: Madrid\n\nCountry: India\nCapital: New Delhi\n\n"
doc_to_text: "Country: {{country}}\nCapital:"
doc_to_target: " {{capital}}"
generation_kwargs: {until: ["\n"], do_sample: false, max_gen_toks: 8}
metric_list:
  - {metric: exact_match, aggregation: mean, higher_is_better: true}
