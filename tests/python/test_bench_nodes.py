"""Where the time goes: bench --nodes and --trace."""

import itertools
import json

import onnx
import pytest

from harness import TINY_DETECTOR, pliant, pliant_json

BENCH = ["bench", TINY_DETECTOR, "--shape", "1x3x32x64", "--runs", "1"]


def test_nodes_share_out_the_time_of_the_steps(device):
    result = pliant_json(*BENCH, "--device", device, "--nodes", "--steps")
    times = [node["ms"] for node in result["nodes"]]
    assert times == sorted(times, reverse=True)
    assert sum(times) == pytest.approx(sum(step["ms"] for step in result["steps"]))

    ops = {node.name: node.op_type for node in onnx.load(TINY_DETECTOR).graph.node}
    mains = {node["node"]: node["op"] for node in result["nodes"] if node["op"]}
    assert mains.items() <= ops.items()
    assert {name for name, op in ops.items() if op == "Conv"} <= set(mains)
    fused = {name for node in result["nodes"] if node["op"] == "Conv" for name in node["fused"]}
    assert {name for name, op in ops.items() if "Relu" in op} <= fused


def test_the_table_names_each_node_with_what_is_fused_into_it():
    lines = pliant(*BENCH, "--device", "cpu", "--nodes").stdout.splitlines()
    assert lines[0].split() == ["ms", "share", "op", "node"]
    assert any(line.split()[2:3] == ["Conv"] and ", with " in line for line in lines)


def test_the_trace_lays_the_steps_end_to_end(device, tmp_path):
    steps = pliant_json(*BENCH, "--device", device, "--steps", "--trace", tmp_path / "trace.json")["steps"]
    slices = [event for event in json.loads((tmp_path / "trace.json").read_text())["traceEvents"] if event["ph"] == "X"]
    assert [event["name"] for event in slices] == [step["node"] for step in steps]
    assert [event["dur"] for event in slices] == pytest.approx([1e3 * step["ms"] for step in steps], abs=1e-3)
    for first, second in itertools.pairwise(slices):
        assert second["ts"] == pytest.approx(first["ts"] + first["dur"])


def test_a_trace_that_cannot_be_written(tmp_path):
    assert "missing" in pliant(*BENCH, "--trace", tmp_path / "missing" / "trace.json", status=2).stderr
    model = tmp_path / "m.onnx"
    model.write_bytes(TINY_DETECTOR.read_bytes())
    assert "overwrite" in pliant("bench", model, *BENCH[2:], "--trace", model, status=2).stderr
