"""Inks the edges of a picture: a pixel is darkened by the slope of the luminance around it.

Luisa reads these functions' source and compiles it. Python never runs them, which is why
`dispatch_id`, `clamp` and their kind need no import.
"""

from luisa import float3, float4, func, int2


@func
def luminance_at(image, position):
    """A Callable. Past the edge of the image it repeats the edge."""
    last = int2(dispatch_size().xy) - 1
    colour = image.read(make_uint2(clamp(position, int2(0), last)))
    return dot(colour.xyz, float3(0.2126, 0.7152, 0.0722))


@func
def ink(source, target, strength):
    """The Kernel. Luisa adds the bounds guard, so there is exactly one call for each pixel."""
    set_block_size(16, 16, 1)
    pixel = dispatch_id().xy
    # Signed, because an unsigned 0 - 1 is huge, and would be clamped to the wrong edge.
    here = int2(pixel)
    across = luminance_at(source, here + int2(1, 0)) - luminance_at(source, here - int2(1, 0))
    down = luminance_at(source, here + int2(0, 1)) - luminance_at(source, here - int2(0, 1))
    darkness = min(strength * sqrt(across * across + down * down), 1.0)

    colour = source.read(pixel)
    target.write(pixel, float4(colour.xyz * (1.0 - darkness), colour.w))
