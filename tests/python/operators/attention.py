import numpy as np

from .notation import drawn, op, uniform, whole, x


def visible(axes):
    """Every query sees its first key."""
    return drawn(axes, np.bool_, lambda random, shape: (random.random(shape) < 0.6) | (np.arange(shape[-1]) == 0))


def attention(*more, queries="n 4 h 16", keys="n 4 m 16", values=None, opset=23, **attributes):
    return op("Attention", x(queries), x(keys), x(values or keys), *more, opset=opset, **attributes)


FUSED = [
    attention(),
    attention(queries="n 4 m 16", is_causal=1),
    attention(keys="n 2 m 16", values="n 2 m 8", scale=0.2),
    attention(x("h m")),
    attention(visible("n 1 h m")),
    attention(queries="n h 64", keys="n m 32", q_num_heads=4, kv_num_heads=2, is_causal=1),
]

CASES = [
    *FUSED,
    attention(x("n 4 h m"), softcap=2.0),
    attention(None, x("n 4 k 16"), x("n 4 k 16"), keys="n 4 h 16", is_causal=1, outputs=3),
    attention(None, x("n 4 k 16"), x("n 4 k 16"), outputs=4, qk_matmul_output_mode=3),
    attention(None, None, None, whole("n", 1, 6), keys="n 4 w 16", opset=24),
    *(
        op("RotaryEmbedding", x("n 4 h 8"), x("n h 4"), x("n h 4"), interleaved=interleaved, opset=23)
        for interleaved in (0, 1)
    ),
    op(
        "RotaryEmbedding",
        *(x("n h 24"), uniform("30 2", -1, 1), uniform("30 2", -1, 1), whole("n h", 0, 30)),
        **{"num_heads": 3, "rotary_embedding_dim": 4, "opset": 23},
    ),
    op("TensorScatter", x("n 2 40 4"), x("n 2 k 4"), whole("n", 0, 9), opset=24),
    op("TensorScatter", x("n 40 4"), x("n k 4"), whole("n", 0, 100), mode="circular", opset=24),
]
