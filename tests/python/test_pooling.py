"""LLM's embed, classify, score and encode, against the server."""

import numpy as np
import pytest

from api_client import post
from harness import ROOT, TINY_LLAMA, Server
from tokenmill import LLM, PoolingParams

FIXTURES = ROOT / "tests/fixtures/pooling"
TEXTS = ["Owls hunt at dusk", "größer 🦩"]
# For the fixtures that know only the tokenizer's first 64 tokens.
QUERIES, SUMS = ["7", "9"], ["3+4", "2*5-1"]


def bits(values):
    assert len(values) > 0
    return np.float32(values).tobytes()


def test_embeddings_and_their_cosines_have_the_servers_bits():
    with LLM(TINY_LLAMA, task="embed") as llm, Server(TINY_LLAMA, "--task", "embed") as server:
        for fields in ({}, {"normalize": False}, {"truncate_prompt_tokens": 2}):
            ours = llm.embed(TEXTS, pooling_params=PoolingParams(**fields))
            theirs = post(server, "/v1/embeddings", input=TEXTS, **fields)["data"]
            assert bits([x.outputs.embedding for x in ours]) == bits(
                [x["embedding"] for x in theirs]
            )
        assert len(llm.embed(TEXTS[0], truncate_prompt_tokens=2)[0].prompt_token_ids) == 2

        theirs = post(server, "/score", text_1="Owls", text_2=TEXTS)["data"]
        ours = llm.score("Owls", TEXTS)
        assert bits([x.outputs.score for x in ours]) == bits([x["score"] for x in theirs])

        with pytest.raises(ValueError, match="data_1 and data_2 must pair up"):
            llm.score(TEXTS, TEXTS * 2)
        with pytest.raises(ValueError, match="'dimensions'"):
            llm.embed("Owls", pooling_params=PoolingParams(dimensions=-3))
        with pytest.raises(ValueError, match="does not generate text"):
            llm.generate("Owls")


def test_classes_have_the_servers_bits():
    model = FIXTURES / "qwen2-classifier"
    with Server(model, "--tokenizer", TINY_LLAMA) as server:
        theirs = post(server, "/classify", input=SUMS)["data"]
    with LLM(model, tokenizer=TINY_LLAMA) as llm:
        ours = llm.classify(SUMS)
    assert bits([x.outputs.probs for x in ours]) == bits([x["probs"] for x in theirs])


def test_a_cross_encoders_scores_have_the_servers_bits():
    model = FIXTURES / "xlm-roberta-reranker"
    with Server(model, "--tokenizer", TINY_LLAMA) as server:
        theirs = post(server, "/score", text_1=QUERIES, text_2=SUMS)["data"]
    with LLM(model, tokenizer=TINY_LLAMA) as llm:
        ours = llm.score(QUERIES, SUMS)
    assert bits([x.outputs.score for x in ours]) == bits([x["score"] for x in theirs])


def test_encode_gives_a_vector_for_each_token():
    with LLM(TINY_LLAMA, runner="pooling", pooler_config={"pooling_type": "ALL"}) as llm:
        (output,) = llm.encode([5, 6, 7])
    assert np.shape(output.outputs.data) == (3, 64)


def test_a_generator_says_how_to_make_it_pool(llm):
    with pytest.raises(ValueError, match='load the model with runner="pooling"'):
        llm.embed("Owls")
