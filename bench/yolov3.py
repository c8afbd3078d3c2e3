"""YOLOv3's Darknet-53 and its three heads, with the batch norms already folded in."""

from torch import Tensor, cat, nn


def conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2), nn.LeakyReLU(0.1))


class Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.f = nn.Sequential(conv(channels, channels // 2, 1), conv(channels // 2, channels, 3))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.f(x)


def stage(inputs: int, outputs: int, depth: int) -> nn.Module:
    return nn.Sequential(conv(inputs, outputs, 3, 2), *[Residual(outputs) for _ in range(depth)])


def neck(inputs: int, outputs: int) -> nn.Module:
    wide = 2 * outputs
    return nn.Sequential(
        conv(inputs, outputs, 1),
        conv(outputs, wide, 3),
        conv(wide, outputs, 1),
        conv(outputs, wide, 3),
        conv(wide, outputs, 1),
    )


def upsampled(x: Tensor) -> Tensor:
    return nn.functional.interpolate(x, scale_factor=2)


class YoloV3(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.c3 = nn.Sequential(conv(3, 32, 3), stage(32, 64, 1), stage(64, 128, 2), stage(128, 256, 8))
        self.c4, self.c5 = stage(256, 512, 8), stage(512, 1024, 4)
        self.b5, self.b4, self.b3 = neck(1024, 512), neck(768, 256), neck(384, 128)
        self.l5, self.l4 = conv(512, 256, 1), conv(256, 128, 1)
        self.h = nn.ModuleList(nn.Sequential(conv(c, 2 * c, 3), nn.Conv2d(2 * c, 255, 1)) for c in (512, 256, 128))

    def forward(self, x: Tensor) -> list[Tensor]:
        c3 = self.c3(x)
        c4 = self.c4(c3)
        p5 = self.b5(self.c5(c4))
        p4 = self.b4(cat([upsampled(self.l5(p5)), c4], 1))
        p3 = self.b3(cat([upsampled(self.l4(p4)), c3], 1))
        return [head(level) for head, level in zip(self.h, (p5, p4, p3), strict=True)]
