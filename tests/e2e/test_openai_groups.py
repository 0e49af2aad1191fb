"""Several sequences from one prompt: n, best_of and beam search."""

import pytest

from api_client import (
    CHAT,
    COMPLETIONS,
    HELLO,
    INPUTS,
    NO_SPECULATION,
    complete,
    error_of,
    joined_text,
    metric,
    openai_client,
    post,
    stream,
    text_of,
)
from harness import TINY_LLAMA

EOS = 2
PROMPT = [70, 71, 72]
SAMPLED = {"temperature": 2, "seed": 11, "max_tokens": 24, "return_token_ids": True}
BEAMS = {"use_beam_search": True, "temperature": 0, "max_tokens": 6, "return_token_ids": True}


def choices(server, **fields):
    return post(server, COMPLETIONS, **{"prompt": PROMPT} | fields)["choices"]


def token_lists(server, **fields):
    return [choice["token_ids"] for choice in choices(server, **fields)]


def test_eight_choices_compute_a_long_prompt_once(start_server):
    server = start_server(TINY_LLAMA, "--no-enable-prefix-caching", *NO_SPECULATION)
    prompt = [70 + i % 200 for i in range(1000)]
    reply = post(server, COMPLETIONS, prompt=prompt, n=8, max_tokens=5, ignore_eos=True)
    assert (reply["usage"]["prompt_tokens"], reply["usage"]["completion_tokens"]) == (1000, 40)
    # A choice's last token is never fed back.
    assert metric(server, "iteration_tokens_total_sum") == 1000 + 8 * 4
    assert metric(server, "prompt_tokens_total") == 1000


def test_a_stop_string_ends_only_its_own_choice(tiny_server):
    free = [choice["text"] for choice in choices(tiny_server, n=4, **SAMPLED)]
    stop = free[0][2:5]
    expected = [text.partition(stop)[0] for text in free]
    assert expected[1:] == free[1:]
    assert [one["text"] for one in choices(tiny_server, n=4, stop=stop, **SAMPLED)] == expected


def test_each_choice_echoes_and_scores_the_prompt(tiny_server):
    scored = choices(tiny_server, n=3, echo=True, logprobs=0, **SAMPLED)
    alone = complete(tiny_server, PROMPT, echo=True, logprobs=0, max_tokens=0)["logprobs"]
    for choice in scored:
        assert choice["logprobs"]["token_logprobs"][:3] == alone["token_logprobs"]


@pytest.mark.parametrize("stop", [[], list("aeiou")], ids=["whole", "cut by stop strings"])
@pytest.mark.parametrize("length_penalty", [1, 0])
def test_best_of_keeps_the_likeliest_candidates(tiny_server, stop, length_penalty):
    def merit(choice):
        logprobs = choice["logprobs"]["token_logprobs"]
        return sum(logprobs) / len(logprobs) ** length_penalty

    body = SAMPLED | {"stop": stop, "length_penalty": length_penalty}
    candidates = choices(tiny_server, n=6, logprobs=0, **body)
    best = sorted(candidates, key=merit, reverse=True)[:2]
    assert best != candidates[:2]

    reply = post(tiny_server, COMPLETIONS, prompt=[[73], PROMPT], n=2, best_of=6, **body)
    assert [choice["index"] for choice in reply["choices"]] == [0, 1, 2, 3]
    assert [(one["token_ids"], one["text"], one["logprobs"]) for one in reply["choices"][2:]] == [
        (one["token_ids"], one["text"], None) for one in best
    ]
    returned = sum(len(choice["token_ids"]) for choice in reply["choices"])
    assert (reply["usage"]["prompt_tokens"], reply["usage"]["completion_tokens"]) == (4, returned)
    chunks = stream(tiny_server, COMPLETIONS, prompt=PROMPT, n=2, best_of=6, **body)
    assert [joined_text(chunks, i) for i in range(2)] == [choice["text"] for choice in best]


def test_greedy_best_of_is_the_greedy_reply(tiny_server):
    assert complete(tiny_server, PROMPT, best_of=3) == complete(tiny_server, PROMPT)


def plain_beam_search(server, width, steps, length_penalty, end):
    """Asks the server for nothing but the logprobs of one next token."""

    def extensions(tokens, total):
        choice = complete(
            server,
            PROMPT + tokens,
            max_tokens=1,
            logprobs=2 * width,
            return_tokens_as_token_ids=True,
        )
        for name, logprob in choice["logprobs"]["top_logprobs"][0].items():
            yield [*tokens, int(name.removeprefix("token_id:"))], total + logprob

    def score(beam):
        tokens, total = beam
        return total / (len(PROMPT) + len(tokens) - (tokens[-1] in end)) ** length_penalty

    live, retired = [([], 0.0)], []
    for _ in range(steps):
        candidates = [longer for beam in live for longer in extensions(*beam)]
        retired += [beam for beam in candidates if beam[0][-1] in end]
        going_on = [beam for beam in candidates if beam[0][-1] not in end]
        live = sorted(going_on, key=score, reverse=True)[:width]
    return [tokens for tokens, _ in sorted(retired + live, key=score, reverse=True)[:width]]


def test_beam_search_agrees_with_a_plain_one(tiny_server):
    # A token that the model is likely to pick ends some beams early.
    end = {EOS, token_lists(tiny_server, n=3, **BEAMS)[0][2]}
    found = []
    for penalty in [0, 1, 4]:
        body = BEAMS | {"length_penalty": penalty, "stop_token_ids": list(end)}
        found.append(token_lists(tiny_server, n=3, **body))
        assert found[-1] == plain_beam_search(tiny_server, 3, 6, penalty, end)
        assert token_lists(tiny_server, best_of=3, **body) == found[-1][:1]
        assert token_lists(tiny_server, n=3, best_of=2, **body) == found[-1]
    assert found[0] != found[-1]


def test_one_beam_is_greedy(tiny_server):
    body = BEAMS | {"ignore_eos": True}
    assert choices(tiny_server, **body) == choices(tiny_server, **body | {"use_beam_search": False})


@pytest.mark.parametrize("path", INPUTS)
def test_beams_stream_and_end_at_stop_strings(tiny_server, path):
    body = INPUTS[path] | BEAMS | {"n": 2, "max_tokens": 10, "ignore_eos": True}
    texts = [text_of(choice) for choice in post(tiny_server, path, **body)["choices"]]
    stop = texts[0][-2:]
    chunks = stream(tiny_server, path, **body, stop=stop)
    assert [joined_text(chunks, i) for i in range(2)] == [text.partition(stop)[0] for text in texts]


def test_the_client_asks_for_beams_as_the_guides_do(tiny_server):
    fields = {"use_beam_search": True, "best_of": 2, "top_k": -1, "length_penalty": 2}
    with openai_client(tiny_server) as client:
        reply = client.chat.completions.create(
            model="tiny", messages=HELLO, temperature=0, top_p=1, max_tokens=6, extra_body=fields
        )
    both = post(tiny_server, CHAT, messages=HELLO, **BEAMS, n=2, length_penalty=2)["choices"]
    assert [choice.message.content for choice in reply.choices] == [text_of(both[0])]


def test_what_can_never_fit_the_cache_is_refused_at_once(start_server):
    server = start_server(TINY_LLAMA, "--max-model-len", 128, "--num-gpu-blocks-override", 8)
    body = {"prompt": PROMPT, "n": 8, "max_tokens": 100, "ignore_eos": True}
    error = error_of(server.http.post(COMPLETIONS, json=body | {"use_beam_search": True}))
    assert "cache" in error["message"]
    # Independent choices can take turns.
    assert post(server, COMPLETIONS, **body)["usage"]["completion_tokens"] == 800
