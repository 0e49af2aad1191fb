"""How a pooling model's states become its answer."""

from __future__ import annotations

import copy
import dataclasses


@dataclasses.dataclass
class PoolingParams:
    """What is None follows the `pooler_config` option, and then the model."""

    truncate_prompt_tokens: int | None = None
    dimensions: int | None = None
    normalize: bool | None = None
    # Three spellings for the softmax or sigmoid of a classifier.
    activation: bool | None = None
    softmax: bool | None = None
    use_activation: bool | None = None

    def clone(self) -> PoolingParams:
        return copy.copy(self)
