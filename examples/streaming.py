"""Prints a running server's reply as it is generated."""

import os

from openai import OpenAI

client = OpenAI(
    base_url=os.environ.get("OPENAI_BASE_URL", "http://127.0.0.1:8000/v1"),
    api_key=os.environ.get("OPENAI_API_KEY", "unused"),
)
model = client.models.list().data[0].id

for chunk in client.chat.completions.create(
    model=model,
    messages=[{"role": "user", "content": "How does a windmill work?"}],
    max_tokens=100,
    stream=True,
    stream_options={"include_usage": True},
):
    if chunk.usage:
        print(f"\n[{chunk.usage.completion_tokens} tokens]")
    else:
        print(chunk.choices[0].delta.content or "", end="", flush=True)
