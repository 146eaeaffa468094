"""One patient's tissues, as layers painted one over another."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from PseudoCTLib.core.progress import Progress
from PseudoCTLib.core.volume import Grid
from PseudoCTLib.phantom import atlas
from PseudoCTLib.phantom.canvas import FAR_MM, Canvas, Patch
from PseudoCTLib.phantom.tissues import TISSUES, Tissue

Layer = tuple[str, Patch]


@dataclass(frozen=True, eq=False)
class Anatomy:
    """The layers on the day of the MR and on that of the CT, which differ in bladder and bowel alone."""

    at_mr: Sequence[Layer]
    at_ct: Sequence[Layer]
    masks: Mapping[str, np.ndarray]


def paint(layers: Sequence[Layer], shape: tuple[int, ...], value: Callable[[Tissue], float]) -> np.ndarray:
    """Each voxel's mean of `value` over the tissues that share it."""
    image = np.full(shape, value(TISSUES["gas"]), np.float32)
    for tissue, share in layers:
        below = image[share.box]
        below += share.values * (value(TISSUES[tissue]) - below)
    return image


def draw_anatomy(grid: Grid, random: np.random.Generator, progress: Progress) -> Anatomy:
    canvas = Canvas(grid, random)
    skin, trunk = _outline(canvas, random)
    body = canvas.share(skin)
    under = [("skin", body), ("fat", canvas.share(skin, 1.5)), *_muscles(canvas, random, skin, trunk)]
    progress.report(0.3, "Drawing the organs")
    (mr_layers, bladder, bowel), (ct_layers, ct_bladder, ct_bowel) = (_day(canvas, random) for _ in range(2))
    organs, target = _organs(canvas, random)
    progress.report(0.6, "Drawing the bones")
    bones, bone = _bones(canvas, random)
    free = ~bone & ~target
    bowels = np.maximum(bowel, ct_bowel)
    masks = {
        "body": canvas.spread(body) > 0.5,
        "bone": bone,
        "target": target & ~bone,
        "bladder": (bladder > 0.5) & free,
        "bowel": (bowels > 0.5) & (bladder <= 0.5) & free,
        "excluded": ((bowels > 0.05) | (np.abs(bladder - ct_bladder) > 0.05)) & free,
    }
    return Anatomy([*under, *mr_layers, *organs, *bones], [*under, *ct_layers, *organs, *bones], masks)


def _varied(shape: atlas.Shape, random: np.random.Generator, move_mm: float, size: float = 1.0) -> np.ndarray:
    """A shape moved a little within the slices, and made a little thicker or thinner."""
    sections = np.array(shape, float)
    sections[:, [1, 2, 4, 5]] += np.tile(random.uniform(-move_mm, move_mm, 2), 2)
    sections[:, [3, 6]] *= size * random.uniform(0.95, 1.05)
    return sections


def _pairs(shapes: list[atlas.Shape], random: np.random.Generator, move_mm: float, size: float = 1) -> list[np.ndarray]:
    """Left and right, each varied on its own. The right hip lies higher."""
    right = np.array([1, -1, 1, 1, -1, 1, 1])
    return [
        _varied(shape, random, move_mm, size) * side + (rise_mm, 0, 0, 0, 0, 0, 0)
        for shape in shapes
        for side, rise_mm in ((np.abs(right), -1.5), (right, 1.5))
    ]


def _outline(canvas: Canvas, random: np.random.Generator) -> tuple[Patch, Patch]:
    """The distances to the skin and to the muscles' outer surface."""
    heights, *columns = np.transpose(atlas.TRUNK)
    width, front, back = (np.interp(canvas.z, heights, column).astype(np.float32)[:, None, None] for column in columns)
    x, y = np.abs(canvas.x) / width, np.abs(canvas.y - (front + back) / 2) / ((back - front) / 2)
    # Between an ellipse and a rounded box; dividing by the gradient turns the radius into mm.
    radius = (x * x * np.sqrt(x) + y * y * np.sqrt(y) + 1e-6) ** 0.4
    gradient = np.sqrt(x * x * x / width**2 + y * y * y / ((back - front) / 2) ** 2 + 1e-12) / (
        radius * np.sqrt(radius)
    )
    trunk = (radius - 1) / gradient
    cleft_depth = np.interp(canvas.z, [-80, 10], [16, 0]).astype(np.float32)[:, None, None]
    cleft = cleft_depth * (canvas.y > 0) / (1 + canvas.x**2 / 30)
    whole = (slice(None),) * 3
    fat_mm = random.uniform(12, 24) + 2 * np.tanh(canvas.texture(70))
    return Patch(whole, trunk - fat_mm + cleft), Patch(whole, trunk)


def _muscles(canvas: Canvas, random: np.random.Generator, skin: Patch, trunk: Patch) -> list[Layer]:
    """Muscle marbled with fat, in fat that is crossed by strands of fascia."""
    strands = (0.3 - 1.2 * np.abs(canvas.texture((30, 9, 9)))).clip(0, 1) * (skin.values < -3)
    bellies = canvas.union(_pairs(atlas.PAIRED_MUSCLES, random, 1.5, random.uniform(1.0, 1.14)), gap_mm=0.8)
    muscle = canvas.share(Patch(bellies.box, np.maximum(bellies.values, trunk.values[bellies.box] - 3)))
    marbling = (random.uniform(0.0, 0.08) + 0.07 * canvas.texture((25, 4, 4))[muscle.box]).clip(0, 1)
    return [
        ("fascia", Patch(skin.box, strands)),
        ("muscle", Patch(muscle.box, muscle.values * (1 - marbling))),
        ("blood", canvas.share(canvas.union(_pairs(atlas.VESSELS, random, 2)))),
    ]


def _day(canvas: Canvas, random: np.random.Generator) -> tuple[list[Layer], np.ndarray, np.ndarray]:
    """Bowel and bladder as they are on one day, with the share of each voxel that is bladder, and bowel."""
    loops = [
        atlas.ball(*random.uniform((-48, -60, 42, 9, 1, -12, -8), (40, -30, 125, 12, 2, 12, 8)).tolist())
        for _ in range(12)
    ]
    colon = [_varied(shape, random, 3, random.uniform(0.85, 1.15)) for shape in atlas.BOWEL]
    bowel = canvas.union([*colon, *map(np.array, loops)])
    wall, lumen = canvas.share(bowel), canvas.share(bowel, 3.0)
    contents = canvas.texture(16)[bowel.box]
    pockets = contents + 0.3 * canvas.texture(5)[bowel.box]
    radius = random.uniform(20, 29)
    bladder = canvas.distance(atlas.ball(0, -24, radius * 0.9 - 42, radius, 0.9, dx=9))
    outside = canvas.share(bladder)
    layers = [
        ("wall", wall),
        ("stool", lumen),
        ("fluid", Patch(bowel.box, lumen.values * (-contents).clip(0, 0.8))),
        ("gas", Patch(bowel.box, lumen.values * (3 * pockets - 0.8).clip(0, 1))),
        ("wall", outside),
        ("fluid", canvas.share(bladder, 3.0)),
    ]
    return layers, canvas.spread(outside), canvas.spread(wall)


def _organs(canvas: Canvas, random: np.random.Generator) -> tuple[list[Layer], np.ndarray]:
    """The organs that keep their place, and the target: uterus and cervix."""
    size = random.uniform(0.85, 1.15)
    shapes = {
        "wall": atlas.VAGINA,
        "cervix": atlas.CERVIX,
        "myometrium": atlas.UTERUS,
        "endometrium": atlas.ENDOMETRIUM,
        "tumour": atlas.TUMOUR,
    }
    shares = {name: canvas.share(canvas.distance(_varied(shape, random, 2, size))) for name, shape in shapes.items()}
    ovaries = canvas.share(canvas.union(_pairs([atlas.OVARY], random, 5)))
    target = sum(canvas.spread(shares[name]) for name in ("cervix", "myometrium", "tumour"))
    return [("ovary", ovaries), *shares.items()], np.greater(target, 0.5)


def _bones(canvas: Canvas, random: np.random.Generator) -> tuple[list[Layer], np.ndarray]:
    """Cortex around marrow, whose fat and trabeculae vary from place to place and patient to patient."""
    femurs = _pairs(atlas.FEMUR, random, 0.5)
    femur = canvas.spread(canvas.union(femurs), FAR_MM)
    pelvis = canvas.union([*_pairs(atlas.HIP_BONE, random, 0.7, 1.05), *(_varied(s, random, 1) for s in atlas.SACRUM)])
    canal = canvas.distance(atlas.SPINAL_CANAL)
    distance = np.minimum(np.maximum(canvas.spread(pelvis, FAR_MM), 3 - femur), femur)  # 3 mm of joint space
    distance[canal.box] = np.maximum(distance[canal.box], -canal.values)
    bone = canvas.near(distance)
    z = canvas.z[bone.box[0], None, None]
    in_femur = femur[bone.box] < 1
    shaft = in_femur * ((-50 - z) / 40).clip(0, 1)
    cortex_mm = random.uniform(1.3, 1.8) + 0.3 * canvas.texture(25)[bone.box] + 4 * shaft
    outer, marrow = canvas.share(bone), canvas.share(bone, cortex_mm)
    yellow = (random.uniform(0.25, 0.5) + 0.4 * in_femur + 0.15 * canvas.texture(14)[bone.box]).clip(0, 1)
    head = in_femur * ((z + 50) / 20).clip(0, 1)
    trabeculae = random.uniform(0.12, 0.17) * (1 - shaft) + 0.12 * head + 0.045 * canvas.texture(7)[bone.box]
    layers = [
        ("cartilage", canvas.share(canvas.union(femurs[:2]), -3.5)),
        ("cartilage", canvas.share(canvas.union([np.array(disc) for disc in atlas.DISCS]))),
        ("fluid", canvas.share(canal)),
        ("cortex", outer),
        ("red marrow", marrow),
        ("yellow marrow", Patch(bone.box, marrow.values * yellow)),
        ("cortex", Patch(bone.box, marrow.values * trabeculae.clip(0, 1))),
    ]
    return layers, canvas.spread(outer) > 0.5
