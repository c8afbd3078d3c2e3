"""Exports a SamModel to ONNX with the inputs and outputs that each of SAM's exporters gives it."""

import warnings

import torch
from torch.nn import functional

MEAN, DEVIATION = torch.tensor([123.675, 116.28, 103.53]), torch.tensor([58.395, 57.12, 57.375])


def export(path, model, function, inputs, outputs, free=None):
    wrapper = torch.nn.Module()
    wrapper.model, wrapper.forward = model, function
    names = {"input_names": list(inputs), "output_names": outputs, "dynamic_axes": free}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(wrapper.eval(), tuple(inputs.values()), path, opset_version=17, dynamo=False, **names)
    return path


def side_of(sam):
    return sam.config.prompt_encoder_config.image_size


def embeddings_for(sam):
    return torch.zeros(1, sam.config.mask_decoder_config.hidden_size, side_of(sam) // 16, side_of(sam) // 16)


def plain_encoder(path, sam, name, shrink=1):
    """With `shrink`, it sees a smaller picture than the prompts' frame, as EfficientViT's L models do."""
    side = side_of(sam) // shrink

    def encode(pixels):
        return sam.get_image_embeddings(functional.interpolate(pixels, scale_factor=shrink))

    export(path, sam, encode, {name: torch.zeros(1, 3, side, side)}, ["image_embeddings"])
    encode.size = side
    return encode


def samexporter_encoder(path, sam):
    def encode(picture):
        pixels = ((picture - MEAN) / DEVIATION).permute(2, 0, 1)
        missing = [side_of(sam) - size for size in pixels.shape[1:]]
        return sam.get_image_embeddings(functional.pad(pixels, (0, missing[1], 0, missing[0]))[None])

    free = {"input_image": {0: "image_height", 1: "image_width"}}
    export(path, sam, encode, {"input_image": torch.zeros(100, 150, 3)}, ["image_embeddings"], free)


def all_masks(sam, embeddings, coordinates, labels, mask=None, has_mask=None):
    prompts = sam.prompt_encoder
    labels = labels[..., None]
    points = prompts.shared_embedding((coordinates[None] + 0.5) / side_of(sam)) * (labels != -1)
    for label, meaning in enumerate([prompts.not_a_point_embed, *prompts.point_embed], -1):
        points = points + meaning.weight * (labels == label)
    dense = prompts.no_mask_embed.weight.reshape(1, -1, 1, 1)
    if mask is not None:
        dense = has_mask * prompts.mask_embed(mask) + (1 - has_mask) * dense
    places = sam.get_image_wide_positional_embeddings()
    answers = [sam.mask_decoder(embeddings, places, points, dense, several) for several in (False, True)]
    return [torch.cat(parts, 2)[0] for parts in zip(*answers, strict=True)]


def decoder_inputs(sam, objects=1, masks=True):
    inputs = {"image_embeddings": embeddings_for(sam), "point_coords": torch.zeros(objects, 5, 2)}
    inputs["point_labels"] = torch.zeros(objects, 5)
    if masks:
        inputs["mask_input"] = torch.zeros(1, 1, side_of(sam) // 4, side_of(sam) // 4)
        inputs["has_mask_input"] = torch.ones(1)
    return inputs


FREE_POINTS = {"point_coords": {1: "num_points"}, "point_labels": {1: "num_points"}}


def meta_decoder(path, sam, single=False, coarse=True):
    side = side_of(sam)

    def decode(embeddings, coordinates, labels, mask, has_mask, size):
        logits, scores = all_masks(sam, embeddings, coordinates, labels, mask, has_mask)
        if single:
            best = (scores + (coordinates.shape[1] - 2.5) * torch.tensor([[1000, 0, 0, 0]])).argmax(1)
            logits, scores = logits[:, best], scores[:, best]
        kept = (size * (side / size.max()) + 0.5).floor().long()
        masks = functional.interpolate(logits, (side, side), mode="bilinear")[..., : kept[0], : kept[1]]
        masks = functional.interpolate(masks, (size.long()[0], size.long()[1]), mode="bilinear")
        return (masks, scores, logits) if coarse else (masks, scores)

    inputs = decoder_inputs(sam) | {"orig_im_size": torch.tensor([150.0, 225.0])}
    return export(path, sam, decode, inputs, ["masks", "iou_predictions", "low_res_masks"][: 2 + coarse], FREE_POINTS)


def nanosam_decoder(path, sam):
    def decode(*inputs):
        return all_masks(sam, *inputs)[::-1]

    export(path, sam, decode, decoder_inputs(sam), ["iou_predictions", "low_res_masks"], FREE_POINTS)


def efficientvit_decoder(path, sam):
    free = {name: {0: "batch_size", 1: "num_points"} for name in FREE_POINTS}
    inputs = decoder_inputs(sam, objects=3, masks=False)
    export(path, sam, lambda *inputs: all_masks(sam, *inputs), inputs, ["masks", "iou_predictions"], free)


def optimum_pair(folder, sam):
    features = ["image_embeddings", "image_positional_embeddings"]

    def encode(pixels):
        return sam.get_image_embeddings(pixels), sam.get_image_wide_positional_embeddings()

    def decode(points, labels, embeddings, places):
        return sam.mask_decoder(embeddings, places, *sam.prompt_encoder(points, labels, None, None), True)[::-1]

    pixels = {"pixel_values": torch.zeros(1, 3, side_of(sam), side_of(sam))}
    export(folder / "vision_encoder.onnx", sam, encode, pixels, features)
    prompts = {"input_points": torch.zeros(1, 3, 2, 2), "input_labels": torch.zeros(1, 3, 2, dtype=torch.int64)}
    free = {name: {1: "point_batch_size", 2: "nb_points_per_image"} for name in prompts}
    inputs = prompts | {name: embeddings_for(sam) for name in features}
    export(folder / "prompt_encoder_mask_decoder.onnx", sam, decode, inputs, ["iou_scores", "pred_masks"], free)


def sam2_pair(folder, sam):
    def decode(embeddings, fine, middling, coordinates, labels, mask, has_mask):
        prompts = sam.prompt_encoder
        points = prompts._embed_points(coordinates[None], labels[None].long(), pad=True)
        dense = has_mask * prompts.mask_embed(mask) + (1 - has_mask) * prompts.no_mask_embed.weight.reshape(1, -1, 1, 1)
        places = sam.get_image_wide_positional_embeddings()
        logits, scores, *_ = sam.mask_decoder(embeddings, places, points, dense, True, [fine, middling])
        return logits[0].clamp(-32, 32), scores[0]

    names = ["high_res_feats_0", "high_res_feats_1", "image_embed"]
    pixels = torch.zeros(1, 3, side_of(sam), side_of(sam))
    export(folder / "sam2.encoder.onnx", sam, sam.get_image_embeddings, {"image": pixels}, names)
    fine, middling, embeddings = sam.get_image_embeddings(pixels)
    inputs = {"image_embed": embeddings, "high_res_feats_0": fine, "high_res_feats_1": middling} | decoder_inputs(sam)
    del inputs["image_embeddings"]
    free = {name: {0: "num_labels", 1: "num_points"} for name in FREE_POINTS}
    free |= {"mask_input": {0: "num_labels"}, "has_mask_input": {0: "num_labels"}}
    export(folder / "sam2.decoder.onnx", sam, decode, inputs, ["masks", "iou_predictions"], free)
