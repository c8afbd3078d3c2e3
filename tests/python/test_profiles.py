"""`pliant check MODEL PROFILE` and `pliant profile`."""

import json
import shlex

import numpy as np
import onnx
import pytest
from onnx import helper

from harness import ROOT, TINY_DETECTOR, make_model, onnxruntime_outputs, pliant, pliant_json, port, save_model

CASES = ROOT / "tests" / "cases"
TOOLS = ["trtexec", "polygraphy", "onnxruntime", "triton", "torch2trt", "mmdet2trt", "mmdeploy"]


def decoder(folder, width):
    """BLIP's cross-attention in small: a weight fixes the width of the picture's tokens."""
    nodes = [
        helper.make_node("MatMul", ["image_embeds", "key.weight"], ["keys"], "/key/MatMul"),
        helper.make_node("Neg", ["input_ids"], ["ids"]),
    ]
    inputs = [port("input_ids", ["batch", "tokens"], np.int64), port("image_embeds", ["batch", 577, width])]
    outputs = [port("keys", ["batch", 577, 8]), port("ids", ["batch", "tokens"], np.int64)]
    return save_model(
        make_model(nodes, inputs, outputs, {"key.weight": np.ones((1024, 8), np.float32)}), folder / "decoder.onnx"
    )


def check_text(model, text, folder, status=0):
    (folder / "profile.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
    return pliant_json("check", model, "--profile", folder / "profile.txt", status=status)


def messages(report):
    return "\n".join(problem["message"] for problem in report["problems"])


@pytest.mark.parametrize("width", [1024, "width"])
@pytest.mark.parametrize(
    "flags",
    [
        "--minShapes=input_ids:1x1,image_embeds:1x577x768 --optShapes=input_ids:1x16,image_embeds:1x577x768 "
        "--maxShapes=input_ids:4x32,image_embeds:4x577x768",
        "--trt-min-shapes input_ids:[1,1] image_embeds:[1,577,768] --trt-opt-shapes input_ids:[1,16] "
        "image_embeds:[1,577,768] --trt-max-shapes input_ids:[4,32] image_embeds:[4,577,768]",
    ],
)
def test_a_width_from_the_wrong_model_is_refused_with_its_weight(flags, width, tmp_path):
    model = decoder(tmp_path, width)
    report = pliant_json("check", model, *flags.split(), status=1)
    (problem,) = report["problems"]
    assert [problem[key] for key in ("input", "axis", "got", "nearest")] == ["image_embeds", 2, 768, [1024]]
    assert "the weight 'key.weight'" in problem["message"]
    assert report["corrected"] == flags.replace("768", "1024")
    assert pliant("check", *shlex.split(report["corrected"]), model).stdout == "ok\n"


def test_every_fault_is_told_at_once(tmp_path):
    flags = [
        "--minShapes=input_id:1x64,image_embeds:577x1024",
        "--optShapes=input_id:1x16,image_embeds:1x577x768",
        "--maxShapes=input_id:4x32,image_embeds:4x576x1024",
    ]
    model = decoder(tmp_path, 1024)
    report = pliant_json("check", model, *flags, status=1)
    for words in ("did you mean 'input_ids'", "must have 3 axes", "max is 576", "opt is 768", "64, 16 and 32"):
        assert words in messages(report)
    assert len(report["problems"]) == 5
    pliant("check", model, *report["corrected"].split())


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        ("--optShapes=images:1x3x608x456", 1, "448, 473"),
        ("--minShapes=images:1x3x300x320 --maxShapes=images:1x3x608x608", 0, "warning: at min"),
        ("--minShapes=images:1x3x320x320 --maxShapes=images:1x3x608x608", 0, "a multiple of 32, or up to 7 below one"),
        ("--minShapes=images:-1x3x320x320 --maxShapes=images:8x3x320x320", 1, "min is -1"),
        ("--optShapes=ima*:1x3x320x320 --shapes=ima*:2x3x320x320", 1, "2 in the run"),
        ("--profile=0 --optShapes=images:1x3x64x64 --profile=1 --optShapes=images:1x3x64x40", 1, "profile 1: at opt"),
        ("--trt-min-shapes images:[1,3,64,64] --trt-min-shapes images:[1, 3, 64, 40]", 1, "profile 1: at opt"),
        ("--trt-max-shapes images:[1,3,64,64]", 1, "no min or opt shape"),
        ("--min-scale 1 3 64 64 --opt-scale 1 3 64 72 --max-scale 1 3 96 96", 1, "--opt-scale 1 3 64 64"),
    ],
)
def test_flags(flags, status, words):
    assert words in pliant("check", TINY_DETECTOR, *flags.split(), status=status).stdout
    corrected = pliant_json("check", TINY_DETECTOR, *flags.split(), status=status)["corrected"]
    assert "corrected" not in pliant("check", TINY_DETECTOR, *shlex.split(corrected)).stdout


def test_axes_of_one_name_must_be_equal(tmp_path):
    report = pliant_json(
        "check", decoder(tmp_path, 1024), "--optShapes=input_ids:1x8,image_embeds:2x577x1024", status=1
    )
    assert "named 'batch'" in messages(report)


def test_an_input_left_out_is_fixed_at_one_only_by_the_tools_that_do_so(tmp_path):
    model = decoder(tmp_path, 1024)
    assert "will fix" in pliant_json("check", model, "--optShapes=image_embeds:1x577x1024")["warnings"][0]
    options = json.dumps(
        {f"trt_profile_{corner}_shapes": "image_embeds:1x577x1024" for corner in ("min", "opt", "max")}
    )
    assert "'input_ids' (batch x tokens) has no range" in messages(check_text(model, options, tmp_path, status=1))


FILES = {
    "trtexec": "trtexec --onnx=m.onnx --fp16 \\\n  --minShapes='images':1x3x320x320 \\\n  "
    "--optShapes=images:1x3x608x456 \\\n  --maxShapes=images:1x3x608x608\n",
    "polygraphy": 'p = Profile().add("images", min=(1, 3, 320, 320), opt=(1, 3, 608, 456), max=(1, 3, 608, 608))\n',
    "onnxruntime": "providers = [('TensorrtExecutionProvider', {\n  # 'trt_profile_min_shapes': 'old:1',\n  "
    "'trt_profile_min_shapes': 'images:1x3x320x320',\n"
    "  'trt_profile_opt_shapes': 'images:1x3x608x456',\n  'trt_profile_max_shapes': 'images:1x3x608x608'})]\n",
    "perf_test": "trt_profile_min_shapes|images:1x3x320x320 trt_profile_opt_shapes|images:1x3x608x456 "
    "trt_profile_max_shapes|images:1x3x608x608",
    "torch2trt": "m = torch2trt(model, [x], min_shapes=[(1, 3, 320, 320)], opt_shapes=[(1, 3, 608, 456)],\n  "
    "max_shapes=[torch.Size([1, 3, 608, 608])])\n",
    "mmdet2trt 2021": "opt_shape_param=[\n  [\n    [1,3,320,320],  # min\n    [1,3,608,456],\n    "
    "[1,3,608,608],\n  ]\n]\n",
    "bare triples": "[[[1, 3, 320, 320], [1, 3, 608, 456], [1, 3, 608, 608]]]",
    "mmdet2trt": "shape_ranges=dict(x=dict(min=[1,3,320,320], opt=[1,3,608,456], max=[1,3,608,608]))\n",
    "mmdeploy": "_base_ = ['./base.py']\nbackend_config = dict(\n  common_config=dict(max_workspace_size=1 << "
    "30),\n  model_inputs=[dict(input_shapes=dict(images=dict(\n"
    "    min_shape=[1, 3, 320, 320], opt_shape=[1, 3, 608, 456], max_shape=[1, 3, 608, 608])))])\n",
    "triton": 'name: "m"\nmax_batch_size: 4\ninput [\n  { name: "images"  # BGR\n    data_type: TYPE_FP32\n    '
    "dims: [ 3, 608, 456 ] }\n]\ninstance_group [{ count: 2 }]\n",
}


@pytest.mark.parametrize("tool", FILES)
def test_a_file_is_read_however_it_was_saved(tool, tmp_path):
    text = FILES[tool]
    report = check_text(TINY_DETECTOR, text, tmp_path, status=1)
    assert [(problem["axis"], problem["got"]) for problem in report["problems"]] == [(3, 456)]
    assert "448" in report["corrected"]
    assert check_text(TINY_DETECTOR, report["corrected"], tmp_path)["corrected"] == report["corrected"]
    typographic = text.replace('"', "\u201d").replace("'", "\u2019").replace(" ", "\u00a0")
    for saved in (text.replace("\n", "\r\n").encode("utf-8-sig"), text.encode("utf-16"), typographic):
        assert check_text(TINY_DETECTOR, saved, tmp_path, status=1) == report


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "no profile that pliant knows"),
        ("shape_ranges = dict(x=dict(min=[1, 3,\n side, side]))", "line 2: 'side' is not a whole number"),
        ("min_shapes=[(1, 3, 10*32, 320)]", "'*' is not a whole number"),
        ("min_shapes=[(1, 3, 320, 320)", "line 1: '[' is never closed"),
        ("[" * 100_000, "nested"),
        ("trtexec --minShapes=1x3x320x320", "is not an input's name and its sizes"),
        ("--minShapes=a:1 --trt-max-shapes a:[1]", "different tools"),
    ],
    ids=range(7),
)
def test_an_unreadable_profile_is_a_wrong_call(text, words):
    assert words in pliant("check", TINY_DETECTOR, "--profile", "-", input=text, status=2).stderr


def test_a_triton_config_is_corrected_in_place(tmp_path):
    config = """max_batch_size: 4  # keep me
input [
  { name: "image_embed" data_type: TYPE_FP16 dims: [ -1, 577, 768 ] }
]
output [
  { name: "keys" data_type: TYPE_FP32 dims: [ 577, 9 ] },
  { name: "ids" data_type: TYPE_INT64 dims: [ 5 ] },
  { name: "extra" data_type: TYPE_FP32 dims: [ 1 ] }
]
dynamic_batching { }
"""
    model = decoder(tmp_path, 1024)
    report = check_text(model, config, tmp_path, status=1)
    faults = [
        "no input 'image_embed'",
        "TYPE_FP16 in the config",
        "leave out the batch axis",
        "'key.weight'",
        "leaves out the input 'input_ids'",
        "is 8 in the model",
        "varies",
        "no output 'extra'",
    ]
    assert [words in messages(report) for words in faults] == [True] * len(report["problems"])
    assert '{ name: "image_embeds" data_type: TYPE_FP32 dims: [577, 1024] }' in report["corrected"]
    assert "# keep me" in report["corrected"] and "dims: [-1] }\n]\ndynamic_batching" in report["corrected"]
    check_text(model, report["corrected"], tmp_path)


def test_triton_cannot_batch_a_fixed_axis(tmp_path):
    model = save_model(
        make_model([helper.make_node("Neg", ["x"], ["y"])], [port("x", [1, 4])], [port("y", [1, 4])]),
        tmp_path / "m.onnx",
    )
    report = check_text(
        model,
        'max_batch_size: 8\ninput { name: "x" data_type: TYPE_FP32 dims: 4 }\ndynamic_batching {}',
        tmp_path,
        status=1,
    )
    assert report["corrected"] == 'max_batch_size: 0\ninput { name: "x" data_type: TYPE_FP32 dims: [1, 4] }'


@pytest.mark.parametrize("tool", TOOLS)
def test_a_wanted_range_is_covered(tool, tmp_path):
    ranges = ["--range", "batch=1:2:4", "--range", "height=300:456:1000", "--range", "width=608"]
    written = pliant_json("profile", TINY_DETECTOR, "--for", tool, *ranges)
    assert [written[corner]["images"] for corner in ("min", "opt", "max")] == [
        [1, 3, 288, 608],
        [2, 3, 448, 608],
        [4, 3, 1024, 608],
    ]
    assert check_text(TINY_DETECTOR, written["profile"], tmp_path)["corrected"] == written["profile"]
    if tool in ("mmdet2trt", "mmdeploy"):
        compile(written["profile"], tool, "exec")


@pytest.mark.parametrize("name", sorted(path.stem for path in CASES.glob("*.onnx")))
def test_check_accepts_what_profile_writes(name, tmp_path):
    model = CASES / f"{name}.onnx"
    first = pliant("profile", model, "--for", "trtexec", status=None)
    if "a name of its own" in first.stderr:
        assert first.returncode == 1
        pliant("export", model, "-o", model := tmp_path / "renamed.onnx")
    for tool in ("trtexec", "mmdeploy", "triton"):
        written = pliant_json("profile", model, "--for", tool)
        assert check_text(model, written["profile"], tmp_path)["corrected"] == written["profile"]
    case = json.loads((CASES / f"{name}.json").read_text())
    if not any("values" in probe for probe in case["probes"]):
        corners = [written[corner] for corner in ("min", "opt", "max")]
        small = [shapes for shapes in corners if all(np.prod(shape) < 2e6 for shape in shapes.values())]
        onnxruntime_outputs(
            onnx.load(model),
            [
                {input: np.ones(shape, case["inputs"][input]["dtype"]) for input, shape in shapes.items()}
                for shapes in small
            ],
        )


def test_sizes_out_of_order_are_quoted_as_they_were_given():
    flags = ["--minShapes=images:4x3x64x64", "--maxShapes=images:2x3x64x64"]
    report = pliant_json("check", TINY_DETECTOR, *flags, status=1)
    assert messages(report) == "batch of 'images' must have min <= max, but they are 4 and 2"


@pytest.mark.parametrize(
    "flags",
    [
        "--minShapes={}:1x3x64x64 --optShapes={}:2x3x96x96 --maxShapes={}:8x3x128x128",
        "--minShapes={}:1x3x64x64 --maxShapes={}:8x3x128x128",
        "--minShapes={}:1x3x64x64 --maxShapes={}:8x3x128x128 --shapes={}:2x3x96x96",
        "--trt-min-shapes {}:[1,3,64,64] --trt-opt-shapes {}:[2,3,96,96] --trt-max-shapes {}:[8,3,128,128]",
        "--trt-min-shapes {}:[1,3,64,64] --trt-opt-shapes {}:[2,3,96,96]",
    ],
)
def test_an_input_misnamed_in_one_flag_keeps_its_range(flags):
    count = flags.count("{}")
    wanted = pliant_json("check", TINY_DETECTOR, *flags.format(*["images"] * count).split())["corrected"]
    for wrong in range(count):
        names = ["input" if place == wrong else "images" for place in range(count)]
        report = pliant_json("check", TINY_DETECTOR, *flags.format(*names).split(), status=1)
        assert messages(report) == "the model has no input 'input'; it takes 'images'"
        assert report["corrected"] == wanted


def test_a_whole_line_of_trtexec_may_be_pasted():
    flags = ["--fp16", "--shapes=images:1x3x64x64", "--saveEngine=a.plan", "--workspace=4096"]
    assert pliant("check", "trtexec", f"--onnx={TINY_DETECTOR}", *flags).stdout == "ok\n"


@pytest.mark.parametrize(
    ("batch", "dims", "warns"), [("1:8", "[-1, 3]", True), ("1", "[3]", False), ("4", "[-1, 3]", False)]
)
def test_a_triton_config_for_a_rank_that_depends_on_the_batch(batch, dims, warns, tmp_path):
    nodes = [helper.make_node("Squeeze", ["x"], ["y"])]
    model = save_model(make_model(nodes, [port("x", ["n", 3, 1, 1])], [port("y", None)]), tmp_path / "squeeze.onnx")
    written = pliant_json("profile", model, "--for", "triton", "--range", f"n={batch}")
    assert written["profile"].endswith(f"dims: {dims}\n}}")
    report = check_text(model, written["profile"], tmp_path)
    assert report["corrected"] == written["profile"]
    warning = "'y' has rank 1 at x=1x3x1x1, and rank 2 elsewhere; a config can state only one"
    assert report["warnings"] == written["warnings"] == [warning] * warns
