"""What a model remembers of its training images, and holds later ones to."""

from dataclasses import dataclass, replace

from .._io.records import Record
from .._types import Shape
from .images import Colours, Images, Stack
from .pixel_scale import refuse_unit_scale, spans_eight_bits


def require_size(stack: Stack, size: Shape, what: str = "patch") -> None:
    height, width, channels = stack.pixels.shape[1:]
    if height < size[0] or width < size[1]:
        hint = " If its channels come first, set channel_axis." if height <= 4 < channels else ""
        raise ValueError(
            f"Image {stack.first} is {height}×{width}, smaller than the {size[0]}×{size[1]} {what}."
            f"{hint} Use a smaller {what}, or leave the image out."
        )


@dataclass
class ImageLayout(Colours, Record, tag="image_layout"):
    eight_bit: bool

    @staticmethod
    def including(layout: "ImageLayout | None", images: Images) -> "ImageLayout | None":
        """The layout after training on these images too."""
        for stack in images.stacks():
            layout = layout or ImageLayout(stack.pixels.shape[3], images.coloured, False)
            if layout.eight_bit or spans_eight_bits(stack.pixels.dtype, stack.parts):
                return replace(layout, eight_bit=True)
        return layout

    @staticmethod
    def merged(first: "ImageLayout | None", second: "ImageLayout | None") -> "ImageLayout | None":
        """For chunks of one array."""
        return second if first is None or (second and second.eight_bit) else first

    def admit(self, stack: Stack, size: Shape, what: str = "patch") -> None:
        shape = stack.pixels.shape[1:]
        if shape[2] != self.channels:
            moved = self.channels in shape[:2]
            raise ValueError(
                f"Image {stack.first} has {shape[2]} channel(s), but the model's images have "
                f"{self.channels}. "
                + (
                    "The layout differs (channels first, or last?): transpose the axes to match, "
                    "or set channel_axis."
                    if moved
                    else "Convert them to one mode, as load_images(mode=...) does."
                )
            )
        require_size(stack, size, what)
        if self.eight_bit and stack.pixels.dtype.kind == "f":
            refuse_unit_scale(stack.parts(), f"image {stack.first}")
