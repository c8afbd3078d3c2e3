"""Small files under the names that the docs and the help use, so that their commands run as they are written."""

import json
import pickle
import shutil
import zipfile

import numpy as np
import onnx
from polygraphy.backend.onnxrt import OnnxrtRunner, SessionFromOnnx
from polygraphy.comparator import Comparator
from polygraphy.json import save_json

import tiny_sam
from detections import save_blocks
from harness import ROOT, TINY_DETECTOR, pliant, save_model
from mmdetection_files import VERSION_2, state_dict
from mock_hub import COMMIT
from overflowing import chain, scales_around
from seeded_yolov3 import SeededYoloV3
from serving import add_model, normal, parsed
from tiny_blip import save_blip
from tiny_detr import detr_files

CASES = ROOT / "tests" / "cases"
TOKEN = "a-token"
TENSORRT_LOG = """\
(Unnamed Layer* 214) [Concatenation]: dimensions not compatible for concatenation
shapeMachine.cpp (276) - Shape Error in operator(): condition '==' violated
Instruction: CHECK_EQUAL 30 29
"""
SAM_ENCODER = """(float[1, 3, 1024, 1024] image) => (float[1, 16, 8, 8] image_embeddings) {
    image_embeddings = Conv<strides = [128, 128]>(image, kernel)
}"""
# The inputs and outputs of Meta's export.
SAM_DECODER = """(float[1, 16, 8, 8] image_embeddings, float[1, points, 2] point_coords, float[1, points] point_labels,
                  float[2] orig_im_size)
              => (float[1, 4, rows, columns] masks, float[1, 4] iou_predictions, float[1, 4, 32, 32] low_res_masks) {
    low_res_masks = ConvTranspose<strides = [4, 4]>(image_embeddings, kernel)
    means = ReduceMean<axes = [2, 3], keepdims = 0>(low_res_masks)
    places = ReduceMean<axes = [2], keepdims = 0>(point_coords)
    prompts = Mul(places, point_labels)
    prompt = ReduceMean(prompts)
    iou_predictions = Min(means, prompt)
    size = Cast<to = 7>(orig_im_size)
    sizes = Concat<axis = 0>(leading, size)
    masks = Resize(low_res_masks, "", "", sizes)
}"""
YOLO11 = """(float[1, 3, 640, 640] images) => (float[1, 84, 400] output0) {
    map = Conv<strides = [32, 32]>(images, kernel)
    rows = Reshape(map, shape)
    shares = Sigmoid(rows)
    output0 = Mul(shares, scales)
}"""
MMDEPLOY = """(float[1, 3, height, width] input) => (float[1, 1, 5] dets, int64[1, 1] labels) {
    dets = Identity(box)
    labels = Identity(label)
}"""
ANY_SIZE = "(float[batch, 3, height, width] images) => (float[batch, 3, height, width] y) { y = Relu(images) }"
TOP_K = """(float[n] scores) => (float[11] best, int64[11] at) <int64[1] k = {11}> {
    passes = Cast<to = 9>(scores)
    passed = Compress(scores, passes)
    ["/TopK"] best, at = TopK(passed, k)
}"""


def save_torch(weights, path):
    """A state dict of float32 as `torch.save` writes it, without PyTorch."""

    def plain(value):
        return pickle.dumps(value, 2)[2:-1]

    entries = b""
    with zipfile.ZipFile(path, "w") as archive:
        for key, (name, array) in enumerate(weights.items()):
            archive.writestr(f"archive/data/{key}", array.tobytes())
            storage = plain("storage") + b"ctorch\nFloatStorage\n" + b"".join(map(plain, [str(key), "cpu", array.size]))
            strides = tuple(stride // array.itemsize for stride in array.strides)
            view = b"".join(map(plain, [0, array.shape, strides, False, {}]))
            entries += plain(name) + b"ctorch._utils\n_rebuild_tensor_v2\n((" + storage + b"tQ" + view + b"tR"
        archive.writestr("archive/data.pkl", b"\x80\x02}(" + entries + b"u.")


def cache_model(folder, model_id, files):
    """As if it had been downloaded from the hub."""
    repository = folder / ".cache" / "huggingface" / "hub" / f"models--{model_id.replace('/', '--')}"
    (repository / "snapshots").mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(COMMIT)
    tiny_sam.save_checkpoint(repository / "snapshots" / COMMIT, files)


def write_sams(folder):
    # Patches of 128 pixels give the tiny SAM the real one's input.
    weights = tiny_sam.seeded_weights() | {
        "vision_encoder.patch_embed.projection.weight": normal(12, 3, 128, 128) / 200
    }
    config = tiny_sam.CONFIG | {"vision_config": tiny_sam.CONFIG["vision_config"] | {"image_size": 1024}}
    files = tiny_sam.checkpoint_files(weights) | {"config.json": json.dumps(config).encode()}
    cache_model(folder, "facebook/sam-vit-base", files)
    pliant("build", tiny_sam.save_checkpoint(folder / "sam", files), "-o", folder / "sam.pliant")
    for name in ["sam_vit_b_01ec64.pth", "efficientvit_sam_l0.pt"]:
        save_torch(weights, folder / name)

    for name in ["encoder.onnx", "sam.encoder.onnx"]:
        save_model(parsed(SAM_ENCODER, kernel=normal(16, 3, 1, 1)), folder / name)
    save_model(parsed(SAM_DECODER, kernel=normal(16, 4, 4, 4), leading=np.int64([1, 4])), folder / "decoder.onnx")
    for name in ["mobile_sam_20230629.zip", "model.zip"]:
        with zipfile.ZipFile(folder / name, "w") as archive:
            for half in ["encoder.onnx", "decoder.onnx"]:
                archive.write(folder / half, half)
    # It pads its windows as SAM's encoder does.
    for name in ["sam.onnx", "sam_encoder.onnx"]:
        shutil.copy(CASES / "pad_from_2d_shape_tensor.onnx", folder / name)


def write_detectors(folder):
    cache_model(folder, "facebook/detr-resnet-50", detr_files())
    network = SeededYoloV3(classes=3, width=4, depths=(1, 1, 1, 1, 1))
    pliant("build", network.save(folder, side=160), "-o", folder / "yolov3.pliant")
    for config, checkpoint in [("yolo.py", "yolo.pth"), ("yolov3_d53_608.py", "epoch_273.pth")]:
        (folder / config).write_text(VERSION_2, encoding="utf-8")
        save_torch(state_dict(network), folder / checkpoint)

    model = onnx.load(TINY_DETECTOR)
    model.graph.input[0].name = model.graph.node[0].input[0] = "input"
    save_model(model, folder / "yolov3.onnx")
    add_model(folder / "models", "yolov3", model)
    scales = np.float32([640] * 4 + [0.6] * 80)[:, None]
    save_model(
        parsed(YOLO11, kernel=normal(84, 3, 1, 1), shape=np.int64([1, 84, 400]), scales=scales), folder / "yolo11n.onnx"
    )
    save_model(
        parsed(MMDEPLOY, box=np.float32([[[9, 9, 99, 99, 0.9]]]), label=np.int64([[2]])), folder / "end2end.onnx"
    )


def write_arrays(folder):
    pictures = {"small": normal(1, 3, 32, 32), "wide": normal(1, 3, 32, 96), "tall": normal(1, 3, 96, 32)}
    for name, picture in pictures.items():
        np.savez(folder / name, input=picture)
    np.savez(folder / "inputs", images=pictures["small"])
    np.save(folder / "picture", pictures["wide"])
    np.save(folder / "scores", np.float32([0.9, 0] * 10))
    np.save(folder / "x", np.ones((4, 16), np.float32))
    feeds = [{"input": pictures["small"]}]
    save_json(feeds, str(folder / "inputs.json"))
    runner = OnnxrtRunner(SessionFromOnnx(str(folder / "yolov3.onnx")))
    Comparator.run([runner], data_loader=feeds).save(str(folder / "onnxrt.json"))


def write_stand_ins(folder):
    write_sams(folder)
    write_detectors(folder)
    write_arrays(folder)
    blip = save_blip(folder / "blip")
    cache_model(folder, "Salesforce/blip-image-captioning-large", {f.name: f.read_bytes() for f in blip.iterdir()})
    for name, graph in [("model.onnx", ANY_SIZE), ("resnet50.onnx", ANY_SIZE), ("top_k.onnx", TOP_K)]:
        save_model(parsed(graph), folder / name)
    shutil.copy(CASES / "traced_batch_reshape.onnx", folder / "frozen.onnx")
    chain(folder / "overflows.onnx", scales_around(2))

    save_blocks(folder / "photo.jpg", 600, 750)
    (folder / "photos").mkdir()
    save_blocks(folder / "photos" / "wide.jpg", 64, 48)
    save_blocks(folder / "photos" / "tall.png", 64, 96)

    texts = {"server.log": TENSORRT_LOG, "tensorrt.log": TENSORRT_LOG, "token.txt": TOKEN}
    texts |= {"obj.names": "apple\npeach\nfig\n", "classes.txt": "cat\ncup\n"}
    texts["config.pbtxt"] = 'max_batch_size: 4\ninput { name: "input" data_type: TYPE_FP32 dims: [3, -1, -1] }\n'
    for name, text in texts.items():
        (folder / name).write_text(text)
