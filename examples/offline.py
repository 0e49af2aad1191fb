"""Generates in this process, with no server: python offline.py [MODEL]"""

import sys

from tokenmill import LLM, SamplingParams

llm = LLM(model=sys.argv[1] if len(sys.argv) > 1 else "HuggingFaceTB/SmolLM2-360M-Instruct")
params = SamplingParams(temperature=0, max_tokens=24)

# All prompts run as one batch.
for result in llm.generate(["The capital of France is", "Water boils at"], params):
    print(f"{result.prompt!r} -> {result.outputs[0].text!r}")

[answer] = llm.chat([{"role": "user", "content": "What is the capital of Italy?"}], params)
print(answer.outputs[0].text)
