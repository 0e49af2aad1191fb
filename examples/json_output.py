"""Gets a reply from a running server that is sure to fit a schema."""

import os
from typing import Literal

from openai import OpenAI
from pydantic import BaseModel, Field

client = OpenAI(
    base_url=os.environ.get("OPENAI_BASE_URL", "http://127.0.0.1:8000/v1"),
    api_key=os.environ.get("OPENAI_API_KEY", "unused"),
)
model = client.models.list().data[0].id


class City(BaseModel):
    name: str = Field(max_length=40)
    continent: Literal["Africa", "America", "Asia", "Europe", "Oceania"]
    is_capital: bool


reply = client.chat.completions.parse(
    model=model,
    messages=[{"role": "user", "content": "Describe Paris in JSON."}],
    response_format=City,
    temperature=0,
)
print(repr(reply.choices[0].message.parsed))
