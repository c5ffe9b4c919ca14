"""luisa-dsl: ink the edges of a picture.

`source` and `target` are Image2Ds of the same size, from 1 x 1 up, whose pixels are float4s: red,
green, blue and alpha. The Kernel `ink` is dispatched with one thread for each pixel (x, y):

    L        = 0.2126 red + 0.7152 green + 0.0722 blue; outside the image, that of the nearest pixel
    across   = L(x + 1, y) - L(x - 1, y)
    down     = L(x, y + 1) - L(x, y - 1)
    darkness = min(strength * sqrt(across * across + down * down), 1.0)
    target   = the source's red, green and blue times (1 - darkness), with its alpha unchanged

Graded: the image matches NumPy's, and the Kernel calls a Callable of yours.

Luisa reads these functions' source and compiles it. Python never runs them, which is why
`dispatch_id`, `dispatch_size`, `clamp`, `dot`, `sqrt` and `make_uint2` need no import.
"""

from luisa import float3, float4, func, int2

# TODO: Write a Callable that gives the luminance at a position.


@func
def ink(source, target, strength):
    set_block_size(16, 16, 1)
    pixel = dispatch_id().xy
    # TODO: Darken the colour where the luminance is steep.
    target.write(pixel, source.read(pixel))
