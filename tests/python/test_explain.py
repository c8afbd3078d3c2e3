"""`pliant explain` on the messages that TensorRT, Triton and ONNX Runtime give."""

import json
import textwrap

import numpy as np
import onnx
import pytest

from harness import ROOT, TINY_DETECTOR, onnxruntime_outputs, pliant, pliant_json
from test_profiles import decoder

CASES = ROOT / "tests" / "cases"
INT64 = (
    "[06/23/2022-16:16:49] [W] [TRT] onnx2trt_utils.cpp:367: Your ONNX model has been generated with INT64 weights, "
    "while TensorRT does not natively support INT64. Attempting to cast down to INT32.\n"
)
TWO_BOXES = (
    "[TRT] [E] 3: [executionContext.cpp::setBindingDimensions::976] Error Code 3: API Usage Error (Parameter "
    "check failed at: "
    "runtime/api/executionContext.cpp::setBindingDimensions::976, condition: profileMaxDims.d[i] >= dimensions.d[i]. "
    "Supplied binding dimension [1,4,2] for bindings[1] exceed min ~ max range at index 1, maximum dimension in "
    "profile "
    "is 2, minimum dimension in profile is 1, but supplied dimension is 4.\n)\n"
    "[TRT] [E] 3: Parameter check failed at: resolveSlots::1481, condition: allInputDimensionsSpecified(routine)\n"
)
CONCAT = (
    "E0610 08:15:02.101 1 logging.cc:43] (Unnamed Layer* 214) [Concatenation]: dimensions not compatible for "
    "concatenation\n"
    "E0610 08:15:02.102 1 logging.cc:43] shapeMachine.cpp (276) - Shape Error in operator(): condition '==' violated\n"
    "E0610 08:15:02.103 1 logging.cc:43] Instruction: CHECK_EQUAL 30 29\n"
)
WIDTH = (
    "[E] 4: [network.cpp::validate::3162] Error Code 4: Internal Error (image_embeds: for dimension number 2 in "
    "profile 0 "
    "does not match network definition (got min=768, opt=768, max=768), expected min=opt=max=1024).)\n"
    "[!] Invalid Engine. Please ensure the engine was built correctly\n"
)
PADS = (
    INT64
    + "[E:onnxruntime:Default, tensorrt_execution_provider.h:58 log] [ ERROR] [shuffleNode.cpp::symbolicExecute::392] "
    "Error Code 4: Internal Error (/blocks.0/Reshape: IShuffleLayer applied to shape tensor must have 0 or 1 reshape "
    "dimensions: dimensions were [-1,2])\n"
    "[E:onnxruntime:, inference_session.cc:1532] Exception during initialization: TensorRT input: "
    "/blocks.0/Pad_output_0 "
    "has no shape specified. Please run shape inference on the onnx model first.\nAborted (core dumped)\n"
)
FAILURES = {
    "two boxes": (TWO_BOXES, ["error", "after-effect"], ["[1,4,2]", "1 to 2"], "[2,2,2]"),
    "concat": (CONCAT, ["error"], ["(Unnamed Layer* 214) [Concatenation]", "30 and 29"], "Pad"),
    "width": (WIDTH, ["error"], ["axis 2 of 'image_embeds' at 1024", "768"], "1024"),
    "pads": (PADS, ["error", "after-effect", "warning"], ["/blocks.0/Reshape ", "F.pad"], "pliant export"),
}


def findings(log, *options, status=0):
    return pliant_json("explain", *options, input=log, status=status)["findings"]


def each_line(change):
    return lambda log: "".join(change(line) + "\n" for line in log.splitlines())


def cut(width):
    return each_line(lambda line: "\n".join(line[at : at + width] for at in range(0, len(line), width)))


MANGLINGS = {
    "clean": lambda log: log,
    "crlf": lambda log: log.replace("\n", "\r\n"),
    "colours": each_line(lambda line: "\x1b[1;31m" + line.replace("[E]", "\x1b[38;5;9m[E]\x1b[0m") + "\x1b[m"),
    "words wrapped": each_line(
        lambda line: textwrap.fill(line, 70, break_long_words=False, break_on_hyphens=False, subsequent_indent="  ")
    ),
    "cut at 47": cut(47),
    "cut at 80": cut(80),
    "compose": lambda log: each_line(lambda line: "triton_1  | " + line)(cut(61)(log)),
    "quoted": lambda log: each_line(lambda line: "> " + line)(cut(72)(log)),
    "json": each_line(lambda line: json.dumps({"log": line + "\n", "stream": "stderr"})),
}


@pytest.mark.parametrize("mangling", MANGLINGS)
@pytest.mark.parametrize("failure", FAILURES)
def test_the_cause_comes_first(failure, mangling):
    log, kinds, cause, fix = FAILURES[failure]
    report = pliant_json("explain", input=MANGLINGS[mangling](log))
    found = report["findings"]
    assert [each["kind"] for each in found] == kinds
    assert all(words in found[0]["cause"] for words in cause), found[0]
    assert fix in found[0]["fix"]
    assert "unknown_error" not in report


@pytest.mark.parametrize(
    ("message", "words"),
    [
        (
            "engine.cpp::setBindingDimensions::1137, condition: profileMinDims.d[i] <= dimensions.d[i]",
            "smaller than the minimum",
        ),
        ("condition: profileMaxDims.d[i] >= dimensions.d[i]", "larger than the maximum"),
        ("Runtime dimension does not satisfy any optimization profile.", "outside the engine's profiles"),
        (
            "Set dimension [9,3,64,64] for tensor x does not satisfy any optimization profiles. Valid range for "
            "profile 0: [1,3,64,64]..[8,3,64,64].",
            "[1,3,64,64] to [8,3,64,64]",
        ),
        (
            "Static dimension mismatch while setting input shape for x. Set dimensions are [1,4]. Expected "
            "dimensions are [-1,3].",
            "'x' is [1,4]",
        ),
        ("Static dimension mismatch while setting input shape.", "axis that the engine fixes"),
        ("ValueError: __len__() should return >= 0", "shape was refused"),
        ("Network has dynamic or shape inputs, but no optimization profile has been defined.", "no profile"),
        ("size: optimization profile is missing values for shape input", "range for those values"),
        ("Internal Error (mask: dynamic input is missing dimensions in profile 0.)", "no range for 'mask'"),
        ("named dimensions that share the same name must be equal", "same name"),
        (
            "Profile kMAX values are not self-consistent. Add_3: dimensions not compatible for elementwise. 7 != 8.",
            "MAX shapes. The engine builds",
        ),
        (
            "kOPT values for profile 0 violate shape constraints: IShuffleLayer Reshape_552: reshaping failed "
            "for tensor: 1860 reshape would change volume 24576 to 4096",
            "Reshape_552 reshapes 24576 elements into a shape that holds 4096",
        ),
        ("kOPT values for profile 1 violate shape constraints: something new", "opt shapes of profile 1"),
        ("(/OneHot: an IIOneHotLayer cannot be used to compute a shape tensor)", "/OneHot helps"),
        (
            "(/If_OutputLayer: IIfConditionalOutputLayer inputs must have the same shape. Shapes are [-1,4] and "
            "[-1,1,4].)",
            "/If give [-1,4] and [-1,1,4]",
        ),
        ("(TopK_7: K exceeds the maximum value allowed (3840).)", "TopK_7 keeps more than 3840"),
        ("One or more weights outside the range of INT32 was clamped", "harmless"),
        ("Detected layernorm nodes in FP16: /Sub, /Pow", "overflow"),
        (
            "(Could not find any implementation for node {ForeignNode[a...b]}.)",
            "{ForeignNode[a...b]}, and the log shows no lack",
        ),
        (
            "Skipping tactic 3 due to insufficient memory\nCould not find any implementation for node Conv_1.",
            "Conv_1, after it had skipped",
        ),
        ("Version tag does not match. Note: Current Version: 236, Serialized Engine Version: 232", "its format is 232"),
        ("Serialization assertion magicTagRead == kMAGIC_TAG failed.Magic tag does not match", "not an engine"),
        (
            "generated on an incompatible device, expecting compute 7.5 got compute 8.6, please rebuild.",
            "8.6 against 7.5",
        ),
        (
            "getPluginCreator could not find plugin: Mod version: 1\nPlugin not found, are the plugin name, "
            "version, and namespace correct?",
            "called Mod",
        ),
        ("getPluginCreator could not find plugin BatchedNMS_TRT version 1", "called BatchedNMS_TRT"),
        (
            "model expected the shape of dimension 2 to be between 608 and 640 but received 456",
            "Axis 2 of an input is 456",
        ),
        ("unexpected shape for input 'x' for model 'm'. Expected [-1,3], got [3]", "'x' is [3]"),
        ("#assertion/amirstan_plugin/src/plugin/batchedNMSPlugin/batchedNMSPlugin.cpp,132", "NMS plugin"),
        (
            "RuntimeError: Sizes of tensors must match except in dimension 0. Expected size 300 but got size "
            "396 for tensor number 1",
            "plain PyTorch",
        ),
    ],
    ids=lambda text: text[:24],
)
def test_a_known_message(message, words):
    (finding,) = findings("[TRT] [E] " + message)
    assert words in finding["cause"] and finding["fix"]


@pytest.mark.parametrize(
    "log", ["all is well", "[E] the flux capacitor failed", INT64 + "[E] [TRT] 2: something new\n", "\x00\x01{[(9"]
)
def test_an_unknown_log_gets_no_guess(log):
    assert findings(log, status=1) == []
    assert pliant("explain", input=log, status=1).stdout.startswith("not recognised")


def test_an_earlier_unknown_error_is_not_hidden():
    assert pliant_json("explain", input="[E] out of cheese\n" + CONCAT)["unknown_error"] == {
        "line": 1,
        "text": "[E] out of cheese",
    }


def test_a_log_may_be_a_file_or_the_message(tmp_path):
    (tmp_path / "log.txt").write_bytes(CONCAT.encode("utf-16"))
    assert findings(None, tmp_path / "log.txt") == findings(None, CONCAT) == findings(CONCAT)
    assert "cannot open" in pliant("explain", tmp_path / "absent.log", status=2).stderr
    assert "2>&1" in pliant("explain", input="", status=2).stderr


def test_the_model_gives_the_concat_and_the_sizes():
    concat = pliant_json("check", TINY_DETECTOR, "--shape", "1x3x608x456", status=1)["problems"][0]["node"]
    (finding,) = findings(CONCAT, "--model", TINY_DETECTOR)
    assert finding["node"] == concat and "width 449 to 464" in finding["cause"]
    for told in (
        findings("input (1,3,608,456)\n" + CONCAT, "--model", TINY_DETECTOR),
        findings(CONCAT, "--model", TINY_DETECTOR, "--shape", "1x3x608x456"),
    ):
        assert "cannot be 1x3x608x456" in told[0]["cause"] and "448, 473" in told[0]["cause"]
    (finding,) = findings(CONCAT.replace("30 29", "30 7"), "--model", TINY_DETECTOR)
    assert "node" not in finding and "found no input" in finding["cause"]


@pytest.mark.parametrize("width", [1024, "width"])
def test_the_model_gives_the_weight(width, tmp_path):
    assert "the weight 'key.weight'" in findings(WIDTH, "--model", decoder(tmp_path, width))[0]["cause"]


def test_the_model_gives_the_reshapes():
    assert "It has 1 such Reshape" in findings(PADS, "--model", CASES / "pad_from_2d_shape_tensor.onnx")[0]["cause"]


@pytest.mark.parametrize(
    "name",
    [
        "fpn_upsample_concat",
        "unet_skip_concat",
        "traced_batch_reshape",
        "window_partition",
        "position_embedding_fixed_tokens",
    ],
)
def test_onnxruntimes_own_error_leads_to_its_node(name):
    case = json.loads((CASES / f"{name}.json").read_text())
    probe = next(
        probe
        for probe in case["probes"]
        if not probe["ok"] and min(min(shape[-2:]) for shape in probe["shapes"].values()) > 16
    )
    with pytest.raises(Exception, match="Non-zero status") as caught:
        onnxruntime_outputs(
            onnx.load(CASES / f"{name}.onnx"),
            [{input: np.ones(shape, np.float32) for input, shape in probe["shapes"].items()}],
        )
    finding = findings(str(caught.value), "--model", CASES / f"{name}.onnx")[0]
    assert f"Name:'{finding['node']}'" in str(caught.value)
