"""An audit in words. A fault is one sentence: the source, the share, what is wrong, and the mend."""

from gapguard.audit.corrections import Move
from gapguard.audit.result import AuditSummary, Blindness, Diagnosis, Kind
from gapguard.data.findings import counted, name_some
from gapguard.repair.result import Repair
from gapguard.report.results import AuditResult, ReportedFault, SourceAudit

_BLINDNESS: dict[Blindness, str] = {
    "no boxes": "it has no box of a real class that is 3 px or larger",
    "no objects": "what lies in its boxes looks no more like an object than the rest of its images",
    "no edges": "its objects' edges cannot be made out",
    "few found": "a detector that learnt from half of it finds few objects in the other half; try a larger model.imgsz",
    "too few": "it has too few boxes to tell, and some of them look wrong",
    "nothing trusted": "there are no labelled real or accepted images to learn from that are not copies of its own",
}

_IN_THE_EXPORTER: dict[Kind, str] = {
    "shifted": "check the origin that the exporter measures boxes from",
    "loose": "have the exporter fit boxes to the visible pixels",
    "tight": "have the exporter fit boxes to the visible pixels",
    "cut_off": "check what the exporter clips boxes to",
    "drifting": "check for state that builds up between frames",
    "frame_lag": "have the exporter read the image and the labels in the same tick",
    "y_flipped": "have the exporter count y from the top",
    "x_flipped": "have the exporter count x from the left",
    "xy_swapped": "have the exporter write x before y",
    "resolution": "give the exporter the size of the saved images",
    "letterbox": "have the exporter pad the image and the boxes alike",
    "corner_as_centre": "check whether the format wants a box's centre or its corner",
    "corner_as_size": "have the exporter write width and height",
    "misplaced": "check that each label file belongs to its image, and the exporter's camera",
    "missing": "have the exporter label every visible object",
    "hidden": "have the exporter test whether an object is visible",
    "class_dropped": "check the exporter's list of classes",
    "wrong_class": "check the order of the class names",
    "merged": "have the exporter write a box for each instance, and not for each class",
    "split": "have the exporter join the meshes of an object",
    "off_mask": "have the exporter take each box from its mask",
}

# What is seen in the frames, and what to do in the renderer.
_OF_FRAMES: dict[Kind, tuple[str, str]] = {
    "no_objects": ("the frames do not show the objects that are labelled", "check that the assets load and render"),
    "stuck_frame": ("one picture has several sets of labels", "have the writer wait for each new frame"),
    "upside_down": ("the frames are flipped upside down against their labels", "write the top row first"),
    "mirrored": ("the frames are flipped left to right against their labels", "check the camera's handedness"),
    "red_blue_swapped": ("red and blue seem swapped", "write RGB, and not BGR"),
    "linear_light": ("the frames are darker, as when linear light is saved as sRGB", "encode them as sRGB"),
    "gamma_twice": ("the frames are paler, as when gamma is applied twice", "encode them as sRGB only once"),
    "no_background": ("the background is transparent, or of one colour", "render or paste in the backgrounds"),
    "untextured": ("objects are plain magenta or grey, as without their textures", "check the paths of the materials"),
    "unconverged": ("the frames are noisy, as an unconverged render is", "take more samples, or turn the denoiser on"),
    "frozen_camera": ("the view stays the same", "check that the camera moves between frames"),
    "repeated_seed": ("scenes repeat, as with a repeated seed", "give each run and frame a seed of its own"),
    "overlay": ("the same marks lie on every frame", "turn off the overlay or the watermark"),
}

_WHY_NO_COPY = {
    "clean": "there is nothing to repair",
    "blind": "what cannot be seen is not repaired",
    "faulty": "no image can be repaired",
}

_EXACT = {
    "flip_y": "y is flipped",
    "flip_x": "x is flipped, in the labels or by mirrored frames",
    "flip_both": "both y and x are flipped",
    "swap_xy": "x and y are swapped",
    "swap_xy_pixels": "x and y are swapped",
    "swap_xy_centres": "the x and y of box centres are swapped",
    "corner_to_centre": "boxes are shifted up and left by half their size, as a corner was written for the centre",
    "centre_to_corner": "boxes are shifted down and right by half their size, as the centre was written for a corner",
    "corners_to_centre_and_size": "two corners were written for the centre and the size",
    "corner_to_size": "the far corner was written for the size",
    "remove_letterbox": "boxes were written for an image with letterbox padding",
    "add_letterbox": "boxes were written without the image's letterbox padding",
}


def audit_result(audit: AuditSummary, repair: Repair | None = None, was_to_repair: bool = False) -> AuditResult:
    faults, accepted = ([worded(fault) for fault in each] for each in (audit.faults, audit.accepted_faults))
    sources = [
        SourceAudit(**vars(each), blindness=each.blind_because and _BLINDNESS[each.blind_because])
        for each in audit.sources
    ]
    defects = (fault for fault in faults if not fault.may_be_meant)
    reasons = [fault.message + " The accepted data has as much of this." * fault.inherited for fault in defects]
    for why in dict.fromkeys(filter(None, (each.blindness for each in sources))):
        names = name_some(each.name for each in sources if each.blindness == why)
        reasons.append(f"{names}: its labels were not judged, since {why}.")
    reasons += [fault.message for fault in faults if fault.may_be_meant]
    if not sources:
        reasons.append("There is nothing to audit: no image or label is new.")
    elif audit.outcome == "clean":
        seen, images = sum(each.seen for each in sources), sum(each.images for each in sources)
        some = f"a sample of {seen:,} of " * (seen < images)
        reasons.append(f"The audit finds no fault in the labels of {some}{counted(images, 'image')}.")
    reasons += [fault.message for fault in accepted if fault.facts.sided_with]
    reasons += [f"No copy was written: {_WHY_NO_COPY[audit.outcome]}."] if was_to_repair and not repair else []
    return AuditResult(audit.outcome, reasons, faults, sources, list(audit.images), accepted, repair)


def could_hide(share: float) -> str:
    return (
        f"A fault in under {share:.0%} of a source's frames could have hidden, unless it makes them odd in "
        "brightness, detail or the fit of their boxes, which are measured on all."
    )


def can_be_repaired(fault: Diagnosis) -> bool:
    """To set every image aside would be no repair."""
    return fault.facts.can_mend or (fault.share < 1 and not fault.may_be_meant)


def worded(fault: Diagnosis) -> ReportedFault:
    of_labels = _IN_THE_EXPORTER.get(fault.kind, "check the exporter")
    what, mend = _OF_FRAMES.get(fault.kind) or (_what_is_wrong(fault), of_labels)
    if other := fault.facts.sided_with:
        cause = f"its boxes differ from those of {other}, and real boxes side with {other}. By those, {what}; {mend}"
    else:
        seen = fault.facts.seen
        count = f"{len(fault.files):,} of the {seen:,} that were seen" if seen else f"{len(fault.files):,}"
        cause = f"in {'about ' * bool(seen)}{max(fault.share, 0.01):.0%} of the images ({count}), {what}; "
        cause += "if that is not meant, " * fault.may_be_meant + mend
        if can_be_repaired(fault):
            repair = "corrects them" if fault.facts.can_mend else "sets those images aside"
            cause += f", or run gapguard audit --repair, which {repair}"
    return ReportedFault(**vars(fault), message=f"{fault.source}: {cause}.")


def _what_is_wrong(fault: Diagnosis) -> str:
    facts, correction = fault.facts, fault.correction
    if facts.classes:
        return " and ".join(f"'{new}' is labelled '{old}'" for old, new in facts.classes.items())
    if fault.kind == "off_mask":
        return "boxes disagree with their own masks"
    if correction:
        return describe_move(Move(correction.name, correction.values, correction.onset))
    return {
        "class_dropped": f"objects of the class '{facts.label}' have no box",
        "missing": f"visible objects have no box (about {facts.rate:.0%} of all objects)",
        "hidden": f"boxes lie on hidden objects, or on nothing (about {facts.rate:.0%} of all boxes)",
        "merged": "one box spans several objects",
        "split": "an object has a box for each of its parts",
        "drifting": "boxes stray further from their objects as the run goes on",
        "misplaced": "boxes are shifted off their objects, in no one direction",
    }.get(fault.kind, f"the fault is '{fault.kind.replace('_', ' ')}'")


def describe_move(correction: Move) -> str:
    name, values = correction.name, correction.values
    if name in _EXACT:
        return _EXACT[name]
    if frames := correction.frames:
        return f"the labels are {counted(abs(frames), 'frame')} {'early' if frames > 0 else 'late'}"
    factors = " by ".join(f"{1 / max(1 + value, 0.01):.2f}" for value in values)
    if name in ("shift", "offset"):
        whole = "their size" if name == "shift" else "the image"
        sides = zip(values, (("right", "left"), ("down", "up")), strict=True)
        ways = [f"{abs(v):.0%} {words[v > 0]}" for v, words in sides if abs(v) > max(map(abs, values)) / 4]
        what = f"boxes are shifted {' and '.join(ways)}, as a share of {whole}"
    elif correction.kind in ("resolution", "letterbox"):
        cause = "another resolution" if correction.kind == "resolution" else "an image with other padding"
        what = f"boxes were written for {cause}, at {factors} times the scale"
    elif name.startswith("extend_"):
        side = name.removeprefix("extend_").replace("_", " ")
        what = (
            f"boxes are {'cut off' if values[0] > 0 else 'loose'} on the {side}, at {factors} times the object's size"
        )
    elif name == "margin":
        what = f"boxes are too {correction.kind} by {abs(values[0]):.1%} of the image's width"
    else:
        what = f"boxes are too {'tight' if sum(values) > 0 else 'loose'}, at {factors} times the object's size"
    return what if correction.onset is None else f"labels get worse over the run, until {what}"
