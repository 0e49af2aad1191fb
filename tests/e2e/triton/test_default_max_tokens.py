"""--default-max-tokens is only for a request that sets no limit, in whichever API."""

from api_client import HELLO, post
from triton_harness import write_model


def test_a_clients_own_limit_wins(start_triton, tmp_path):
    write_model(tmp_path, "a", max_model_len=128)
    server = start_triton("--default-max-tokens=3")

    def output_tokens(path, **fields):
        reply = post(server.openai, path, model="a", ignore_eos=True, **fields)
        return reply["usage"]["output_tokens"]

    assert output_tokens("/v1/responses", input="Hello") == 3
    for limit in (2, 5):
        assert output_tokens("/v1/responses", input="Hello", max_output_tokens=limit) == limit
        assert output_tokens("/v1/messages", messages=HELLO, max_tokens=limit) == limit
    assert 5 < output_tokens("/v1/messages", messages=HELLO, max_tokens=1000) < 128
