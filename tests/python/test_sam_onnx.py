"""ONNX pairs in each exporter's convention, with seeded weights, against the transformers model that they came from."""

import json
import shutil
import zipfile

import numpy as np
import onnx
import pytest
from PIL import Image

from harness import pliant
from sam_oracle import Oracle, check_mask, photograph, segment

pytestmark = pytest.mark.full

BOXES = [[30, 40, 300, 250], [200, 10, 440, 140], [5, 150, 120, 290], None, None]
CLICKS = [[], [], [[60, 200, 0]], [[220, 150, 1]], [[100, 100, 1], [400, 250, 0], [130, 90, 1]]]


@pytest.fixture(scope="module")
def exports():
    import sam_exports

    return sam_exports


@pytest.fixture(scope="module")
def oracle():
    from sam_models import small_sam

    return Oracle(small_sam(), photograph("chelsea.png"))


@pytest.fixture(scope="module")
def files(exports, oracle, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    exports.plain_encoder(folder / "encoder.onnx", oracle.model, "image")
    exports.meta_decoder(folder / "meta.onnx", oracle.model)
    return folder


def check_prompts(oracle, *model, boxes=True):
    options = [*model, "--precision", "fp32"]
    masks = segment(oracle.path, "--points", json.dumps(CLICKS[3:]), *options)
    if boxes:
        masks[:0] = segment(oracle.path, "--boxes", json.dumps(BOXES[:3]), "--points", json.dumps(CLICKS[:3]), *options)
    for mask, box, points in zip(masks[::-1], BOXES[::-1], CLICKS[::-1], strict=False):
        oracle.check(mask, box, points, ambiguous=None if boxes else True)


def check_previous_mask(oracle, folder, *model):
    previous = oracle.candidates(BOXES[1])[0][0]
    np.save(folder / "previous.npy", previous.numpy())
    words = ["--points", json.dumps(CLICKS[3]), "--mask", folder / "previous.npy", "--precision", "fp32"]
    [mask] = segment(oracle.path, *words, *model)
    oracle.check(mask, points=CLICKS[3], previous=previous)


def complaint(oracle, *words):
    return pliant("segment", oracle.path, "--boxes", "30,40,300,250", *words, status=2).stderr


def test_metas_decoder_with_a_checkpoints_encoder(oracle, files, tmp_path, device):
    oracle.model.save_pretrained(tmp_path / "sam")
    model = ["--model", tmp_path / "sam", "--decoder", files / "meta.onnx", "--device", device]
    check_prompts(oracle, *model)
    check_previous_mask(oracle, tmp_path, *model)


def test_metas_decoder_without_coarse_masks(exports, oracle, files, tmp_path):
    decoder = exports.meta_decoder(tmp_path / "decoder.onnx", oracle.model, coarse=False)
    check_prompts(oracle, "--encoder", files / "encoder.onnx", "--decoder", decoder)


def test_samexporter_in_anylabelings_zip(exports, oracle, tmp_path):
    import torch

    folder = tmp_path / "my modèle" / "sam_vit_b"
    folder.mkdir(parents=True)
    exports.samexporter_encoder(folder / "e.onnx", oracle.model)
    onnx.save(onnx.load(folder / "e.onnx"), folder / "e.onnx", save_as_external_data=True, location="e_data.bin")
    exports.meta_decoder(folder / "d.onnx", oracle.model, single=True)
    settings = "type: segment_anything\nencoder_model_path: e.onnx\ndecoder_model_path: d.onnx\ninput_size: 1024\n"
    (folder / "config.yaml").write_text(settings, encoding="utf-8-sig", newline="\r\n")
    archive = shutil.make_archive(tmp_path / "sam", "zip", tmp_path, "my modèle")
    with zipfile.ZipFile(archive, "a") as packed:
        packed.writestr("__MACOSX/sam_vit_b/._config.yaml", "")
    pliant("build", archive, "-o", tmp_path / "sam.pliant")

    clicks = ["--points", json.dumps(CLICKS[3:]), "--precision", "fp32", "--model"]
    masks = segment(oracle.path, *clicks, archive)
    for mask, points in zip(masks, CLICKS[3:], strict=True):
        oracle.check(mask, points=points)
    for model in [folder, folder / "config.yaml", tmp_path / "sam.pliant"]:
        assert segment(oracle.path, *clicks, model) == masks

    # A box is padded to three points, for which this export gives the single answer.
    inputs = oracle.processor(oracle.picture, input_boxes=[[BOXES[0]]], return_tensors="pt")
    corners = torch.cat([inputs["input_boxes"].float().reshape(1, 2, 2), torch.zeros(1, 1, 2)], 1)
    logits, scores = exports.all_masks(oracle.model, oracle.embeddings, corners, torch.tensor([[2, 3, -1]]))
    sizes = inputs["original_sizes"], inputs["reshaped_input_sizes"]
    wanted = oracle.processor.image_processor.post_process_masks(logits[None], *sizes)[0][0, 0]
    [mask] = segment(oracle.path, "--boxes", json.dumps(BOXES[0]), "--precision", "fp32", "--model", archive)
    check_mask(mask, wanted.numpy(), scores[0, 0])


def test_optimum(exports, oracle, files, tmp_path):
    (tmp_path / "onnx").mkdir()
    oracle.model.config.save_pretrained(tmp_path)
    exports.optimum_pair(tmp_path / "onnx", oracle.model)
    (tmp_path / "onnx" / "vision_encoder_quantized.onnx").touch()
    check_prompts(oracle, "--model", tmp_path, boxes=False)
    assert "takes only points, not boxes" in complaint(oracle, "--model", tmp_path)
    decoder = tmp_path / "onnx" / "prompt_encoder_mask_decoder.onnx"
    message = complaint(oracle, "--encoder", files / "encoder.onnx", "--decoder", decoder)
    assert "expects 'image_embeddings' (1x64x16x16), 'image_positional_embeddings'" in message


def test_nanosam(exports, oracle, files, tmp_path):
    exports.nanosam_decoder(tmp_path / "decoder.onnx", oracle.model)
    model = ["--encoder", files / "encoder.onnx", "--decoder", tmp_path / "decoder.onnx"]
    check_prompts(oracle, *model)
    check_previous_mask(oracle, tmp_path, *model)


def test_efficientvit(exports, oracle, tmp_path, device):
    encoder = exports.plain_encoder(tmp_path / "l0_encoder.onnx", oracle.model, "input_image", shrink=2)
    exports.efficientvit_decoder(tmp_path / "l0_decoder.onnx", oracle.model)
    check_prompts(Oracle(oracle.model, oracle.path, encoder), "--model", tmp_path, "--device", device)
    done = pliant("segment", oracle.path, "--boxes", json.dumps(BOXES[:3]), "--model", tmp_path, "-v")
    assert done.stderr.count("decoder call") == 1


def small_sam2():
    from transformers import Sam2Config, Sam2Model

    from sam_models import SMALL_DECODER, seeded

    backbone = {"hidden_size": 8, "embed_dim_per_stage": [8, 16, 32, 64], "blocks_per_stage": [1, 1, 2, 1]}
    backbone |= {"image_size": [256, 256], "global_attention_blocks": [3]}
    vision = {"backbone_config": backbone, "backbone_channel_list": [64, 32, 16, 8], "fpn_hidden_size": 64}
    config = Sam2Config(
        vision_config=vision | {"backbone_feature_sizes": [[64, 64], [32, 32], [16, 16]]},
        prompt_encoder_config={"image_size": 256, "hidden_size": 64},
        mask_decoder_config={"hidden_size": 64, **SMALL_DECODER},
    )
    return seeded(Sam2Model(config))


def test_sam2(exports, oracle, files, tmp_path):
    from transformers import Sam2ImageProcessor, Sam2Processor

    sam = small_sam2()
    exports.sam2_pair(tmp_path, sam)
    processor = Sam2Processor(Sam2ImageProcessor(size={"height": 256, "width": 256}))
    picture = Image.open(oracle.path)
    clicks = {"input_points": [[[click[:2] for click in CLICKS[4]]]], "input_labels": [[[1, 0, 1]]]}
    prompts = [("--boxes", BOXES[:2], {"input_boxes": [BOXES[:2]]}), ("--points", CLICKS[4], clicks)]
    for flag, typed, prompt in prompts:
        inputs = processor(picture, **prompt, return_tensors="pt")
        outputs = sam(**inputs)
        [wanted] = processor.post_process_masks(outputs.pred_masks, inputs["original_sizes"])
        masks = segment(oracle.path, flag, json.dumps(typed), "--model", tmp_path, "--precision", "fp32")
        for mask, candidates, scores in zip(masks, wanted, outputs.iou_scores[0], strict=True):
            check_mask(mask, candidates[scores.argmax()].numpy(), scores.max())

    message = complaint(oracle, "--encoder", tmp_path / "sam2.encoder.onnx", "--decoder", files / "meta.onnx")
    assert "the decoder does not fit the encoder" in message
    assert "expects 'image_embeddings' (1x64x16x16)" in message
    assert "gives 'high_res_feats_0' (1x8x64x64)" in message
