"""The soak's networks, in ONNX's text syntax. Each takes a path of its own through the runtime."""

from typing import NamedTuple


class Network(NamedTuple):
    text: str
    weights: dict[str, tuple[int, ...]]


# One plan for all shapes: each kind of convolution, a pyramid, attention and a norm.
DENSE = Network(
    """dense (float[n, 3, h, w] x) => (float[n, 4, rows, columns] map, float[n, count, 8] tokens)
    <int64[3] flat = {0, 64, -1}, float scale = {0.125}> {
        stem = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (x, stem_weights)
        active = Relu(stem)
        mixed = Conv <pads = [1, 1, 1, 1]> (active, mixing_weights)
        fine = Add(mixed, active)
        spread = Conv <group = 32, strides = [2, 2], pads = [1, 1, 1, 1]> (fine, depthwise_weights)
        grouped = Conv <group = 8, pads = [1, 1, 1, 1]> (spread, grouped_weights)
        sizes = Shape(fine)
        enlarged = Resize <mode = "linear"> (grouped, , , sizes)
        joined = Concat <axis = 1> (fine, enlarged)
        map = Conv(joined, head_weights)

        patches = Conv <strides = [2, 2]> (grouped, patch_weights)
        listed = Reshape(patches, flat)
        raw = Transpose <perm = [0, 2, 1]> (listed)
        normed = LayerNormalization(raw, gains)
        queries = MatMul(normed, query_weights)
        keys = MatMul(normed, key_weights)
        turned = Transpose <perm = [0, 2, 1]> (keys)
        products = MatMul(queries, turned)
        scores = Mul(products, scale)
        shares = Softmax(scores)
        attended = MatMul(shares, normed)
        summed = Add(attended, raw)
        tokens = MatMul(summed, token_weights)
    }""",
    {
        "stem_weights": (32, 3, 3, 3),
        "mixing_weights": (32, 32, 3, 3),
        "depthwise_weights": (32, 1, 3, 3),
        "grouped_weights": (32, 4, 3, 3),
        "head_weights": (4, 64, 1, 1),
        "patch_weights": (64, 32, 2, 2),
        "gains": (64,),
        "query_weights": (64, 64),
        "key_weights": (64, 64),
        "token_weights": (64, 8),
    },
)

# The contents set a size, as in a detector's head, so it runs in stages.
STAGED = Network(
    """staged (float[n, 3, h, w] x) => (float[kept, 8] features, int64[kept, 3] places)
    <int64 first = {0}, float threshold = {2.0}> {
        wide = Conv <pads = [1, 1, 1, 1]> (x, stem_weights)
        pixels = Transpose <perm = [0, 2, 3, 1]> (wide)
        scores = Gather <axis = 1> (x, first)
        chosen = Greater(scores, threshold)
        found = NonZero(chosen)
        places = Transpose(found)
        picked = GatherND(pixels, places)
        features = MatMul(picked, head_weights)
    }""",
    {"stem_weights": (16, 3, 3, 3), "head_weights": (16, 8)},
)

# The height sets a sequence's length, so each of the 112 heights has a trace and a plan, which is more than are kept.
RETRACED = Network(
    """retraced (float[n, 3, h, w] x) => (float[n, 1, w, 8] y) <int64 last = {-1}> {
        pixels = Transpose <perm = [0, 2, 3, 1]> (x)
        rows = SplitToSequence <axis = 1> (pixels)
        row = SequenceAt(rows, last)
        wide = MatMul(row, widening_weights)
        active = Relu(wide)
        y = MatMul(active, head_weights)
    }""",
    {"widening_weights": (3, 256), "head_weights": (256, 8)},
)

NETWORKS = {"dense": DENSE, "staged": STAGED, "retraced": RETRACED}
