"""Models whose inputs' contents set a size or steer the control flow, in ONNX's text syntax, with inputs for each."""

from dataclasses import dataclass

import numpy as np
import onnx.parser
from onnx import numpy_helper

RANDOM = np.random.default_rng(0)


@dataclass
class Case:
    text: str
    input_sets: list
    weights: dict
    opset: int

    def model(self):
        model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {self.opset}]>\nmain {self.text}')
        model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in self.weights.items())
        return model


def case(text, *input_sets, opset=18, **weights):
    """Every model may use the int64 scalars `zero` and `one`, and the lists `at0`, `at1` and `rest`."""
    numbers = {"zero": 0, "one": 1, "at0": [0], "at1": [1], "rest": [-1]}
    used = {name: np.array(value) for name, value in numbers.items() if name in text}
    return Case(text, list(input_sets), used | {name: np.asarray(array) for name, array in weights.items()}, opset)


def normal(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def real(value):
    return np.array(value, np.float32)


def whole(value):
    return np.array(value, np.int64)


def padded(*values):
    """Too long to be part of the contract, so that its first elements are data like any other."""
    return whole([*values, *[0] * 80])


def rows(*counts, columns=3):
    return [{"x": normal(count, columns)} for count in counts]


# Some are picked, all, none, one, and there are none to pick from.
SCORED = [
    {"x": normal(len(scores), 8), "scores": real(scores)}
    for scores in ([1, -1, 2, 3, -2], [1] * 70, [-1, -2, -3], [-1, 4], [])
]
PICK = """places = NonZero(chosen)
    indices = Squeeze(places, at0)
    picked = Gather(x, indices)"""

SIZES = {
    "slice": case(
        """(float[n, 3] x, int64[k] numbers) => (float[?, 3] y) {
        starts = Gather(numbers, at0)
        ends = Gather(numbers, at1)
        part = Slice(x, starts, ends)
        y = Relu(part) }""",
        *({"x": normal(9, 3), "numbers": padded(*ends)} for ends in ((1, 5), (-3, 2**63 - 1), (6, 2), (0, 9))),
    ),
    "reshape_to_any_rank": case(
        "(float[n] x, int64[k] shape) => (float[] y) { y = Reshape(x, shape) }",
        *({"x": normal(24), "shape": whole(shape)} for shape in ([4, 6], [2, -1, 3], [8, 3], [0], [-1, 1])),
    ),
    "axes": case(
        """(float[a, b, c] x, int64[k] axes) => (float[] y) {
        sums = ReduceSum<keepdims = 0>(x, axes)
        y = Neg(sums) }""",
        *({"x": normal(2, 3, 4), "axes": whole(axes)} for axes in ([1], [0, -1], [2])),
    ),
    "range_of_reals": case(
        """(float[n, 3] x) => (float[?] y) {
        low = ReduceMin<keepdims = 0>(x)
        high = ReduceMax<keepdims = 0>(x)
        y = Range(low, high, step) }""",
        *rows(4, 30, 1),
        step=real(0.25),
    ),
    "top_k": case(
        """(float[n] x, int64[k] numbers) => (float[?] y, int64[?] places) {
        count = Gather(numbers, at0)
        y, places = TopK(x, count) }""",
        *({"x": normal(100), "numbers": padded(count)} for count in (3, 100, 0, 17)),
    ),
    "resize": case(
        """(float[1, 2, h, w] x, int64[k] numbers) => (float[1, 2, ?, ?] y) {
        area = Gather(numbers, places)
        sizes = Concat<axis = 0>(front, area)
        y = Resize<mode = "linear">(x, , , sizes) }""",
        *({"x": normal(1, 2, 6, 7), "numbers": padded(*area)} for area in ((9, 4), (6, 7), (1, 20))),
        places=[0, 1],
        front=[1, 2],
    ),
    "one_cut_after_another": case(
        f"""(float[n, 8] x, float[n] scores) => (float[?] y, int64[1, ?] places) {{
        chosen = Greater(scores, none)
        {PICK}
        flat = Reshape(picked, rest)
        large = Greater(flat, none)
        y = Compress(flat, large) }}""",
        *SCORED,
        none=real(0),
    ),
    "weights_after_a_cut": case(
        f"""(float[n, 8] x, float[n] scores) => (float[?, 600] y) {{
        turned = Transpose(w)
        chosen = Greater(scores, none)
        {PICK}
        product = MatMul(picked, turned)
        y = Tanh(product) }}""",
        *SCORED,
        none=real(0),
        w=normal(600, 8),
    ),
    "a_shape_crosses_a_cut": case(
        f"""(float[n, 8] x, float[n] scores) => (float[?, 8] y, int64[2] shape) {{
        shape = Shape(x)
        chosen = Greater(scores, none)
        {PICK}
        blank = ConstantOfShape(shape)
        y = Concat<axis = 0>(picked, blank) }}""",
        *SCORED,
        none=real(0),
    ),
    "outputs_that_are_not_computed": case(
        """(float[n, 3] x) => (float[n, 3] same, int64[2, ?] places, int64[2, ?] again, float[2] fixed) {
        same = Identity(x)
        places = NonZero(x)
        again = Identity(places)
        fixed = Identity(w) }""",
        *rows(2, 5),
        w=normal(2),
    ),
    "a_count_of_constants": case(
        """(float[n, 3] x) => (float[n, ?] y) {
        places = NonZero(w)
        indices = Squeeze(places, at0)
        y = Gather<axis = 1>(x, indices) }""",
        *rows(2, 5),
        w=real([1, 0, 1]),
    ),
    "suppression": case(
        """(float[1, n, 4] boxes, float[1, 2, n] scores) => (float[?, 4] y) {
        kept = NonMaxSuppression(boxes, scores, most, overlap, least)
        columns = Transpose(kept)
        indices = Gather(columns, two)
        all = Squeeze(boxes, at0)
        y = Gather(all, indices) }""",
        *({"boxes": normal(1, n, 4), "scores": normal(1, 2, n) + shift} for n, shift in ((50, 0), (9, -9), (200, 1))),
        most=[2**63 - 1],
        overlap=real([0.3]),
        least=real([0]),
        two=whole(2),
    ),
    "rows_scattered_by_a_count": case(
        """(float[n, 2, 5] x, int64[n] places, bool[n] chosen) => (float[n, 2, 5] y, float[n, 2, 5] sums) {
        kept = Compress(places, chosen)
        picked = Compress<axis = 0>(x, chosen)
        updates = Exp(picked)
        column = Reshape(kept, upright)
        shape = Shape(updates)
        indices = Expand(column, shape)
        y = ScatterElements(x, indices, updates)
        sums = ScatterElements<reduction = "add">(x, indices, updates) }""",
        *(
            {"x": normal(9, 2, 5), "places": RANDOM.integers(-4, 5, 9), "chosen": RANDOM.random(9) < share}
            for share in (0.5, 1, 0)
        ),
        upright=[-1, 1, 1],
    ),
    "unique": case(
        """(int64[n] x) => (int64[?] y, int64[?] first, int64[n] back, int64[?] counts) {
        y, first, back, counts = Unique(x) }""",
        *({"x": RANDOM.integers(0, most, 40)} for most in (5, 1, 1000)),
    ),
}

IS_POSITIVE = """total = ReduceSum<keepdims = 0>(x)
    holds = Greater(total, none)"""
EITHER_SIGN = [{"x": sign * np.abs(normal(count, 3))} for sign, count in ((1, 4), (-1, 4), (-1, 7), (1, 2))]
TRIPS = [{"x": normal(2, 3), "trips": whole(trips)} for trips in (3, 1, 0, 70, -1)]

CONTROL = {
    "if_on_data": case(
        f"""(float[n, 3] x) => (float[?, 3] y, float kind) {{
        {IS_POSITIVE}
        chosen, kind = If(holds) <
            then_branch = a() => (float[?, 3] both, float k) <float k = {{1}}> {{ both = Concat<axis = 0>(x, x) }},
            else_branch = b() => (float[?, 3] scaled, float k) <float k = {{2}}> {{ scaled = Mul(x, total) }}>
        y = Abs(chosen) }}""",
        *EITHER_SIGN,
        none=real(0),
    ),
    "if_chooses_a_rank": case(
        f"""(float[n, 3] x) => (float[] y) {{
        {IS_POSITIVE}
        chosen = If(holds) <
            then_branch = a() => (float[?] flat) {{ flat = Reshape(x, rest) }},
            else_branch = b() => (float[?, 3] same) {{ same = Identity(x) }}>
        y = Abs(chosen) }}""",
        *EITHER_SIGN,
        none=real(0),
    ),
    "if_on_a_size_with_a_cut_inside": case(
        """(float[n, 3] x) => (int64[2, ?] y) {
        count = Size(x)
        holds = Greater(count, most)
        y = If(holds) <
            then_branch = a() => (int64[2, ?] places) { large = Relu(x) places = NonZero(large) },
            else_branch = b() => (int64[2, ?] few) <int64[2, 1] w = {7, 8}> { few = Identity(w) }> }""",
        *rows(5, 1, 9),
        most=whole(6),
    ),
    "ifs_with_like_names_inside": case(
        """(float[n, 3] x) => (float[n, 3] y) {
        count = Size(x)
        holds = Greater(count, zero)
        first = If(holds) <
            then_branch = a() => (float[n, 3] z) <float c = {2}> { z = Mul(x, c) },
            else_branch = b() => (float[n, 3] z) { z = Neg(x) }>
        y = If(holds) <
            then_branch = a() => (float[n, 3] z) <float c = {5}> { z = Add(first, c) },
            else_branch = b() => (float[n, 3] z) { z = Neg(first) }> }""",
        *rows(2, 5),
    ),
    "for_loop": case(
        """(float[2, 3] x, int64 trips) => (float[2, 3] y, float[?, 2, 3] all, int64[?] numbers) {
        y, all, numbers = Loop(trips, , x) <body = b(int64 i, bool on, float[2, 3] v)
                => (bool still, float[2, 3] next, float[2, 3] each, int64 number) {
            still = Identity(on)
            product = MatMul(v, w)
            sum = Add(product, x)
            next = Tanh(sum)
            each = Neg(next)
            number = Mul(i, i) }> }""",
        *TRIPS,
        w=normal(3, 3) / 3,
    ),
    "while_loop": case(
        """(float[n, 3] x) => (float[n, 3] y, int64 count, float[?] peaks) {
        top = ReduceMax<keepdims = 0>(x)
        start = Less(top, limit)
        y, count, peaks = Loop(, start, x, zero) <body = b(int64 i, bool on, float[n, 3] v, int64 c)
                => (bool still, float[n, 3] next, int64 counted, float peak) {
            next = Add(v, v)
            peak = ReduceMax<keepdims = 0>(next)
            still = Less(peak, limit)
            counted = Add(c, one) }> }""",
        *({"x": np.abs(normal(count, 3)) * scale} for count, scale in ((2, 1), (5, 1e-3), (3, 1e4))),
        limit=real(100),
    ),
    "loop_that_grows": case(
        """(float[2, 3] x, int64 trips) => (float[?, 3] y) {
        y = Loop(trips, go, start) <body = b(int64 i, bool on, float[?, 3] v) => (bool still, float[?, 3] next) {
            still = Identity(on)
            factor = Cast<to = 1>(i)
            more = Mul(x, factor)
            next = Concat<axis = 0>(v, more) }> }""",
        *TRIPS,
        go=True,
        start=normal(0, 3),
    ),
    "loop_with_a_cut_and_an_if_inside": case(
        """(float[n, 3] x) => (float[?] y) {
        shape = Shape(x)
        trips = Gather(shape, zero)
        y = Loop(trips, , start) <body = b(int64 i, bool on, float[?] v) => (bool still, float[?] next) {
            still = Identity(on)
            row = Gather(x, i)
            large = Greater(row, none)
            kept = Compress(row, large)
            count = Size(kept)
            any = Greater(count, zero)
            next = If(any) <
                then_branch = a() => (float[?] longer) { longer = Concat<axis = 0>(v, kept) },
                else_branch = c() => (float[?] turned) { turned = Neg(v) }> }> }""",
        *rows(12, 1, 0, 30),
        none=real(0),
        start=normal(1),
    ),
    "loop_in_a_loop": case(
        """(float[2, 3] x, int64 trips) => (float[2, 3] y) {
        y = Loop(trips, , x) <body = b(int64 i, bool on, float[2, 3] v) => (bool still, float[2, 3] next) {
            still = Less(i, most)
            next = Loop(i, , v) <body = c(int64 j, bool in, float[2, 3] u) => (bool too, float[2, 3] sum) {
                too = Identity(in)
                sum = Add(u, x) }> }> }""",
        *TRIPS,
        most=whole(5),
    ),
    "scan": case(
        """(float[3] h, float[t, 3] x, float[3, t] z) => (float[3] last, float[t, 3] y, float[3, t] back) {
        last, y, back = Scan(h, x, z) <num_scan_inputs = 2, scan_input_axes = [0, -1], scan_input_directions = [0, 1],
                scan_output_axes = [0, 1], scan_output_directions = [0, 1],
                body = b(float[3] state, float[3] a, float[3] c) => (float[3] next, float[3] p, float[3] q) {
            sum = Sum(state, a, w)
            next = Tanh(sum)
            p = Mul(next, c)
            q = Sub(next, c) }> }""",
        *({"h": normal(3), "x": normal(count, 3), "z": normal(3, count)} for count in (4, 1, 9)),
        w=normal(3),
    ),
    "scan_of_opset_8": case(
        """(float[n, 3] h, float[n, t, 3] x) => (float[n, 3] last, float[n, t, 3] y) {
        last, y = Scan("", h, x) <num_scan_inputs = 1, directions = [1],
                body = b(float[3] state, float[3] a) => (float[3] next, float[3] p) {
            next = Add(state, a)
            p = Mul(next, a) }> }""",
        *({"h": normal(batch, 3), "x": normal(batch, count, 3)} for batch, count in ((2, 4), (1, 1), (3, 2))),
        opset=8,
    ),
    "sequence": case(
        """(float[n, 3] x) => (float[?, 3] y, float[n, 3] last, int64 length) {
        a = Relu(x)
        b = Concat<axis = 0>(x, x)
        two = SequenceConstruct(a, b)
        three = SequenceInsert(two, x)
        four = SequenceInsert(three, w, one)
        left = SequenceErase(four, zero)
        length = SequenceLength(left)
        last = SequenceAt(left, back)
        y = ConcatFromSequence<axis = 0>(left) }""",
        *rows(2, 5),
        w=normal(1, 3),
        back=whole(-1),
    ),
    "split_to_sequence": case(
        """(float[n, 3] x) => (float[3, n] y, float[?, 3] tail, float[n, 2] wide) {
        each = SplitToSequence<keepdims = 0>(x)
        y = ConcatFromSequence<axis = -1, new_axis = 1>(each)
        pairs = SplitToSequence(x, two)
        tail = SequenceAt(pairs, back)
        parts = SplitToSequence<axis = 1>(x, sizes)
        wide = SequenceAt(parts, one) }""",
        *rows(4, 5, 1),
        two=whole(2),
        back=whole(-1),
        sizes=[1, 2],
    ),
    "sequence_map": case(
        """(float[n, 3] x) => (float[n, 3] y) {
        columns = SplitToSequence<axis = 1>(x)
        mapped = SequenceMap(columns, w) <body = b(float[n, 1] column, float gain) => (float[n, 1] scaled) {
            scaled = Mul(column, gain) }>
        y = ConcatFromSequence<axis = 1>(mapped) }""",
        *rows(4, 1),
        w=real(3),
    ),
    "a_sequence_crosses_a_cut": case(
        """(float[n, 3] x) => (float[n, 1] y) {
        columns = SplitToSequence<axis = 1>(x)
        sums = ReduceSum<keepdims = 0>(x, at0)
        best = ArgMax<keepdims = 0>(sums)
        y = SequenceAt(columns, best) }""",
        *rows(4, 1, 6, 9),
    ),
    "loop_over_sequences": case(
        """(float[n, 3] x) => (float[?, 3] y) {
        each = SplitToSequence(x)
        trips = SequenceLength(each)
        empty = SequenceEmpty()
        all = Loop(trips, , empty) <body = b(int64 i, bool on, seq(float[1, 3]) s) => (bool still, seq(float[1, 3]) t) {
            still = Identity(on)
            row = SequenceAt(each, i)
            length = SequenceLength(s)
            factor = Cast<to = 1>(length)
            scaled = Mul(row, factor)
            longer = SequenceInsert(s, row, zero)
            longest = SequenceInsert(longer, scaled)
            t = SequenceErase(longest, zero) }>
        y = ConcatFromSequence<axis = 0>(all) }""",
        *rows(3, 1, 20),
    ),
    "optional": case(
        f"""(float[n, 3] x) => (float[n, 3] y, bool has) {{
        {IS_POSITIVE}
        maybe = If(holds) <
            then_branch = a() => (optional(float[n, 3]) some) {{ some = Optional(x) }},
            else_branch = b() => (optional(float[n, 3]) no) {{ no = Optional<type: type_proto = float[n, 3]>() }}>
        has = OptionalHasElement(maybe)
        y = If(has) <
            then_branch = c() => (float[n, 3] got) {{ got = OptionalGetElement(maybe) }},
            else_branch = d() => (float[n, 3] other) {{ other = Exp(x) }}> }}""",
        *EITHER_SIGN,
        none=real(0),
    ),
}

CASES = SIZES | CONTROL
