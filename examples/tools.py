"""Lets the model call a function, and gives it the result. README.md has the server's flags."""

import json
import os

from openai import OpenAI
from openai.types.chat import ChatCompletionFunctionToolParam, ChatCompletionMessageParam

client = OpenAI(
    base_url=os.environ.get("OPENAI_BASE_URL", "http://127.0.0.1:8000/v1"),
    api_key=os.environ.get("OPENAI_API_KEY", "unused"),
)
model = client.models.list().data[0].id

CELSIUS = {"Cairo": 31, "Lima": 19, "Oslo": 4}
TOOL: ChatCompletionFunctionToolParam = {
    "type": "function",
    "function": {
        "name": "get_temperature",
        "description": "Gives the temperature in a city.",
        "parameters": {
            "type": "object",
            "properties": {"city": {"type": "string", "enum": list(CELSIUS)}},
            "required": ["city"],
            "additionalProperties": False,
        },
    },
}

messages: list[ChatCompletionMessageParam] = [{"role": "user", "content": "How warm is Oslo?"}]
reply = client.chat.completions.create(
    model=model,
    messages=messages,
    tools=[TOOL],
    tool_choice="required",  # Any model then makes a valid call. With "auto", it decides.
    parallel_tool_calls=False,
    temperature=0,
)
[call] = reply.choices[0].message.tool_calls or []
assert call.type == "function"
name, arguments = call.function.name, call.function.arguments
result = f"{CELSIUS[json.loads(arguments)['city']]} degrees Celsius"
print(f"{name}({arguments}) = {result}")

messages += [
    {
        "role": "assistant",
        "tool_calls": [
            {"id": call.id, "type": "function", "function": {"name": name, "arguments": arguments}}
        ],
    },
    {"role": "tool", "tool_call_id": call.id, "content": result},
]
reply = client.chat.completions.create(
    model=model, messages=messages, tools=[TOOL], tool_choice="none", temperature=0, max_tokens=60
)
print(reply.choices[0].message.content)
