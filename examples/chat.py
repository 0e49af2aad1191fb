"""Holds a conversation of two turns with a running server."""

import os

from openai import OpenAI
from openai.types.chat import ChatCompletionMessageParam

client = OpenAI(
    base_url=os.environ.get("OPENAI_BASE_URL", "http://127.0.0.1:8000/v1"),
    api_key=os.environ.get("OPENAI_API_KEY", "unused"),
)
model = client.models.list().data[0].id

# The server keeps no conversation, but its prefix cache spares it the earlier turns' work.
messages: list[ChatCompletionMessageParam] = []
for question in ["What is the capital of France?", "Which river runs through that city?"]:
    messages.append({"role": "user", "content": question})
    reply = client.chat.completions.create(
        model=model, messages=messages, temperature=0, max_tokens=60
    )
    answer = reply.choices[0].message.content
    messages.append({"role": "assistant", "content": answer})
    print(f"> {question}\n{answer}\n")
