"""SAM's relatives in PyTorch with seeded weights, and the files that their publishers would save."""

import re
import sys
import types

import torch
from torch import nn
from torch.nn import functional


def seeded(model):
    torch.manual_seed(0)
    model.eval().requires_grad_(False)
    for name, weight in model.state_dict().items():
        if name.endswith("running_var"):
            weight.uniform_(0.5, 1.5)
        elif not weight.is_floating_point():
            continue
        elif weight.ndim > 1:
            weight.normal_(0, 1 if "embed" in name and weight.ndim == 2 else weight[0].numel() ** -0.5)
        elif re.search(r"(point_conv|proj)\.norm\.weight", name):  # keeps a deep stack of shortcuts in range
            weight.normal_(0.5, 0.05)
        else:
            weight.normal_("norm" in name and name.endswith("weight"), 0.1)
    return model


def seeded_sam(size, vision, decoder, width=64):
    from transformers import SamConfig, SamModel

    return seeded(
        SamModel(
            SamConfig(
                vision_config={"image_size": size, "output_channels": width, "num_pos_feats": width // 2, **vision},
                prompt_encoder_config={"image_size": size, "hidden_size": width},
                mask_decoder_config={"hidden_size": width, **decoder},
            )
        )
    )


def vision(depth, heads, head_size, window, global_blocks, **more):
    sizes = {"num_hidden_layers": depth, "num_attention_heads": heads, "hidden_size": heads * head_size}
    return {**sizes, "mlp_dim": 58, "window_size": window, "global_attn_indexes": global_blocks, **more}


SMALL_DECODER = {"mlp_dim": 96, "iou_head_hidden_dim": 24}


def small_sam(width=64):
    """For 256-pixel pictures."""
    return seeded_sam(256, vision(3, 3, 14, 7, [1]), SMALL_DECODER, width)


def with_epsilon(sam, epsilon):
    """Meta's decoder has 1e-5 in every norm of its transformer, and EfficientViT's 1e-6. transformers has both."""
    for module in sam.mask_decoder.transformer.modules():
        if isinstance(module, nn.LayerNorm):
            module.eps = epsilon
    return sam


def pruned_globally(sam, head_sizes, mlp_widths):
    """Gives each block its own widths, as SlimSAM's global pruning does."""
    for block, head_size, mlp_width in zip(sam.vision_encoder.layers, head_sizes, mlp_widths, strict=True):
        attention, width = block.attn, block.mlp.lin1.in_features
        inner = attention.num_attention_heads * head_size
        attention.qkv, attention.proj = nn.Linear(width, 3 * inner), nn.Linear(inner, width)
        attention.scale = head_size**-0.5
        attention.rel_pos_h = nn.Parameter(torch.zeros(len(attention.rel_pos_h), head_size))
        attention.rel_pos_w = nn.Parameter(torch.zeros(len(attention.rel_pos_w), head_size))
        block.mlp.lin1, block.mlp.lin2 = nn.Linear(width, mlp_width), nn.Linear(mlp_width, width)
    return seeded(sam)


META_NAMES = {
    r"vision_encoder\.layers": "image_encoder.blocks",
    r"vision_encoder": "image_encoder",
    r"patch_embed\.projection": "patch_embed.proj",
    r"neck\.conv(\d)": lambda found: f"neck.{2 * int(found[1]) - 2}",
    r"neck\.layer_norm(\d)": lambda found: f"neck.{2 * int(found[1]) - 1}",
    r"mask_embed\.conv(\d)": lambda found: f"mask_downscaling.{3 * int(found[1]) - 3}",
    r"mask_embed\.layer_norm(\d)": lambda found: f"mask_downscaling.{3 * int(found[1]) - 2}",
    r"upscale_conv(\d)": lambda found: f"output_upscaling.{3 * int(found[1]) - 3}",
    r"upscale_layer_norm": "output_upscaling.1",
    r"layer_norm": "norm",
    r"\.point_embed\.": ".point_embeddings.",
    r"(mlps\.\d|_head)\.layers\.0": r"\1.layers.1",
    r"proj_in": "layers.0",
    r"proj_out": "layers.2",
    r"shared_embedding\.positional_embedding": "pe_layer.positional_encoding_gaussian_matrix",
}


def meta_state_dict(sam):
    weights = {}
    for name, weight in sam.state_dict().items():
        for pattern, replacement in META_NAMES.items():
            name = re.sub(pattern, replacement, name)
        weights[name] = weight
    del weights["shared_image_embedding.positional_embedding"]
    return weights


def save_as_slimsam_module(sam, path, **options):
    """A whole pickled module, of a class that exists only while it is saved, with the encoder in DataParallel."""
    package = types.ModuleType("segment_anything_kd")
    package.Part = type("Part", (nn.Module,), {"__module__": package.__name__})
    root = package.Part()

    def place(name, weight):
        *parents, last = name.split(".")
        owner = root
        for parent in parents:
            if not hasattr(owner, parent):
                owner.add_module(parent, package.Part())
            owner = getattr(owner, parent)
        if "gaussian" in last:
            owner.register_buffer(last, weight)
        else:
            owner.register_parameter(last, nn.Parameter(weight))

    for name, weight in meta_state_dict(sam).items():
        parts = zip("qkv", weight.chunk(3), strict=True) if ".qkv." in name else [("qkv", weight)]
        for part, rows in parts:
            place(name.replace("qkv", part), rows)
    root.register_buffer("pixel_mean", torch.zeros(3, 1, 1), persistent=False)
    root.image_encoder = nn.DataParallel(root.image_encoder)
    sys.modules[package.__name__] = package
    try:
        torch.save(root, path, **options)
    finally:
        del sys.modules[package.__name__]


class Layers(nn.Module):
    """Named layers, run in order."""

    def __init__(self, **layers):
        super().__init__()
        for name, layer in layers.items():
            self.add_module(name, layer)

    def forward(self, x):
        for layer in self.children():
            x = layer(x)
        return x


class Residual(Layers):
    def forward(self, x):
        return x + super().forward(x)


def listed(*layers):
    return Layers(op_list=nn.Sequential(*layers))


def unit(inputs, outputs, kernel, stride=1, groups=1, normed=True, active=True):
    return Layers(
        conv=nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=not normed),
        norm=nn.BatchNorm2d(outputs, eps=1e-6) if normed else nn.Identity(),
        act=nn.GELU("tanh") if active else nn.Identity(),
    )


def convolutions(kind, inputs, outputs, expand, stride=1):
    wide = inputs * expand
    if kind == "res":
        return Layers(conv1=unit(inputs, wide, 3, stride), conv2=unit(wide, outputs, 3, active=False))
    narrowing = unit(wide, outputs, 1, active=False)
    if kind == "fmb":
        return Layers(spatial_conv=unit(inputs, wide, 3, stride), point_conv=narrowing)
    return Layers(
        inverted_conv=unit(inputs, wide, 1, normed=False),
        depth_conv=unit(wide, wide, 3, stride, groups=wide, normed=False),
        point_conv=narrowing,
    )


class LinearAttention(nn.Module):
    def __init__(self, width, kernel):
        super().__init__()
        wide = 3 * width
        self.qkv = Layers(conv=nn.Conv2d(width, wide, 1, bias=False))
        nearby = nn.Conv2d(wide, wide, kernel, padding="same", groups=wide, bias=False)
        self.aggreg = nn.Sequential(nn.Sequential(nearby, nn.Conv2d(wide, wide, 1, groups=wide // 32, bias=False)))
        self.proj = unit(2 * width, width, 1, active=False)

    def forward(self, x):
        qkv = self.qkv(x)
        q, k, v = torch.cat([qkv, self.aggreg(qkv)], 1).flatten(2).unflatten(1, (-1, 3, 32)).unbind(2)
        weights = torch.einsum("nhci,nhcj->nhij", q.relu(), k.relu())
        mixed = torch.einsum("nhij,nhcj->nhci", weights / (weights.sum(3, keepdim=True) + 1e-15), v)
        return self.proj(mixed.flatten(1, 2).unflatten(2, x.shape[2:]))


def residual_block(kind, width, expand):
    if not kind.startswith("att"):
        return Residual(main=convolutions(kind, width, width, expand))
    attention = Residual(main=LinearAttention(width, int(kind[3:])))
    return Layers(context_module=attention, local_module=residual_block("mb", width, expand))


LARGE = [("res", 1), ("fmb", 4), ("fmb", 4), ("mb", 4), ("att5", 6)]
EXTRA_LARGE = [("res", 1), ("fmb", 4), ("fmb", 4), ("fmb", 4), ("att3", 4), ("att3", 6)]
EFFICIENTVITS = {
    "l0": (512, LARGE, [1, 1, 1, 4, 4], 4, 1),
    "l1": (512, LARGE, [1, 1, 1, 6, 6], 8, 1),
    "l2": (512, LARGE, [1, 2, 2, 8, 8], 12, 1),
    "xl0": (1024, EXTRA_LARGE, [0, 1, 1, 2, 3, 3], 6, 4),
    "xl1": (1024, EXTRA_LARGE, [1, 2, 2, 4, 6, 6], 12, 4),
}


class EfficientVitEncoder(nn.Module):
    def __init__(self, size, kinds, depths, neck_depth, neck_expand):
        super().__init__()
        self.size, stages = size, []
        for index, ((kind, expand), depth) in enumerate(zip(kinds, depths, strict=True)):
            width = 32 << index
            halving = "fmb" if kind == "fmb" else "mb"
            first = Layers(main=convolutions(halving, width // 2, width, 4 * expand, 2)) if index else unit(3, 32, 3, 2)
            stages.append(listed(first, *(residual_block(kind, width, expand) for _ in range(depth))))
        self.backbone = Layers(stages=nn.Sequential(*stages))
        self.neck = Layers(
            input_ops=nn.ModuleList(listed(unit(width >> index, 256, 1, active=False)) for index in range(3)),
            middle=listed(*(residual_block("fmb", 256, neck_expand) for _ in range(neck_depth))),
            output_ops=nn.Sequential(listed(unit(256, 256, 1, normed=False, active=False))),
        )
        self.norm = nn.LayerNorm(256, eps=1e-6)

    def forward(self, x):
        maps = [x := stage(x) for stage in self.backbone.stages]
        inputs = [layer(maps.pop()) for layer in self.neck.input_ops]
        x = sum(functional.interpolate(found, (64, 64), mode="bicubic") for found in inputs)
        return self.norm(self.neck.output_ops(self.neck.middle(x)).movedim(1, 3)).movedim(3, 1)


def efficientvit_sam(name):
    """The encoder, a SamModel for its decoder, and the state dict of the two."""
    encoder = seeded(EfficientVitEncoder(*EFFICIENTVITS[name]))
    sam = with_epsilon(seeded_sam(1024, vision(0, 1, 8, 14, []), {}, width=256), 1e-6)
    weights = {name: weight for name, weight in meta_state_dict(sam).items() if not name.startswith("image_encoder")}
    return encoder, sam, weights | encoder.state_dict(prefix="image_encoder.")
