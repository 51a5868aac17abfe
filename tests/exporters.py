"""The toy scenes as each tool would write them, following the formats' specifications."""

import csv
import io
import json

import numpy as np
from toy import HEIGHT, WIDTH, put, write_yolo, yolo_rows

CLASSES = ("car", "bus")


def yolo(root, drawn):
    write_yolo(root, drawn, CLASSES[::-1])


def yolo_beside_images(root, drawn):
    for name, (pixels, boxes) in drawn.items():
        put(root / "obj_train_data" / f"{name}.png", pixels)
        put(root / "obj_train_data" / f"{name}.txt", yolo_rows(boxes, CLASSES))
    put(root / "obj.names", "car\nbus\n")
    put(root / "train.txt", "".join(f"data/obj_train_data/{name}.png\n" for name in drawn))


def yolo_polygons_and_list_file(root, drawn):
    for name, (pixels, boxes) in drawn.items():
        put(root / "images/train" / f"{name}.png", pixels)
        rows = (
            f"{CLASSES.index(label)} {x1 / WIDTH} {y1 / HEIGHT} {x2 / WIDTH} {y1 / HEIGHT} {x1 / WIDTH} {y2 / HEIGHT}\n"
            for label, x1, y1, x2, y2 in boxes
        )
        put(root / "labels/train" / f"{name}.txt", "".join(rows))
    put(root / "list.txt", "".join(f"C:\\work\\set\\images\\train\\{name}.png\r\n" for name in drawn))
    put(root / "data.yaml", "path: C:\\work\\set\ntrain: list.txt\nnames: {0: car, 1: bus}\n")


def coco(root, drawn):
    images, annotations = [], []
    for number, (name, (pixels, boxes)) in enumerate(drawn.items()):
        put(root / "images" / f"{name}.png", pixels)
        images.append({"id": 7 * number, "file_name": f"D:\\set\\{name}.png", "width": WIDTH, "height": HEIGHT})
        annotations += [
            {
                "image_id": 7 * number,
                "category_id": {"car": 40, "bus": 3}[label],
                "bbox": [x1, y1, x2 - x1, y2 - y1],
            }
            for label, x1, y1, x2, y2 in boxes
        ]
    categories = [{"id": 40, "name": "car"}, {"id": 3, "name": "bus"}]
    document = {"images": images, "annotations": annotations, "categories": categories}
    put(root / "annotations/instances_default.json", json.dumps(document))


def voc(root, drawn):
    for name, (pixels, boxes) in drawn.items():
        put(root / "JPEGImages" / f"{name}.png", pixels)
        put(root / "SegmentationClass" / f"{name}.png", pixels * 0)
        objects = "".join(
            f"<object><name>{label}</name><bndbox><xmin>{x1 + 1}</xmin><ymin>{y1 + 1}</ymin>"
            f"<xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>"
            for label, x1, y1, x2, y2 in boxes
        )
        size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
        put(
            root / "Annotations" / f"{name}.xml",
            f"<annotation><filename>{name}.png</filename>{size}{objects}</annotation>",
        )


def kitti(root, drawn):
    for name, (pixels, boxes) in drawn.items():
        put(root / "training/image_2" / f"{name}.png", pixels)
        put(root / "training/image_3" / f"{name}.png", pixels[:, ::-1].copy())
        put(root / "training/calib" / f"{name}.txt", "P0: " + " 7.0e+02" * 12)
        rows = [*boxes, ("DontCare", 1, 1, 5, 5)]
        text = "".join(
            f"{label} 0.00 0 -1.5 {x1} {y1} {x2} {y2} 1.5 1.6 4 0 1 20 -1.5\n" for label, x1, y1, x2, y2 in rows
        )
        put(root / "training/label_2" / f"{name}.txt", text)


def omniverse_kitti(root, drawn):
    for number, (pixels, boxes) in enumerate(drawn.values()):
        put(root / "Camera/rgb" / f"{number}.png", pixels)
        for kind in ("semantic", "instance", "depth"):
            put(root / "Camera" / kind / f"{number}.png", pixels * 0)
        text = io.StringIO()
        rows = ([{"class": label}, "0.00", 0, "0.00", *corners, *["0.00"] * 7] for label, *corners in boxes)
        csv.writer(text, delimiter=" ").writerows(rows)
        put(root / "Camera/object_detection" / f"{number}.txt", text.getvalue())


def unity_solo(root, drawn):
    for number, (pixels, boxes) in enumerate(drawn.values()):
        folder = root / "solo" / f"sequence.{number}"
        put(folder / "step0.camera.png", pixels)
        put(folder / "step0.camera.semantic segmentation.png", pixels * 0)
        values = [
            {"labelName": label, "origin": [x1, y1], "dimension": [x2 - x1, y2 - y1]} for label, x1, y1, x2, y2 in boxes
        ]
        annotation = {"@type": "type.unity.com/unity.solo.BoundingBox2DAnnotation", "values": values}
        capture = {"filename": "step0.camera.png", "dimension": [WIDTH, HEIGHT], "annotations": [annotation]}
        put(folder / "step0.frame_data.json", json.dumps({"captures": [capture]}))


def unity_captures(root, drawn):
    captures = []
    for name, (pixels, boxes) in drawn.items():
        put(root / "RGBab12" / f"rgb_{name}.png", pixels)
        values = [
            {"label_name": label, "x": x1, "y": y1, "width": x2 - x1, "height": y2 - y1}
            for label, x1, y1, x2, y2 in boxes
        ]
        captures.append({"filename": f"RGBab12/rgb_{name}.png", "annotations": [{"values": values}]})
    put(root / "Datasetab12/captures_000.json", json.dumps({"captures": captures}))


def replicator(root, drawn, frames=".", annotations="."):
    fields = [("semanticId", "<u4"), *((name, "<i4") for name in ("x_min", "y_min", "x_max", "y_max"))]
    for number, (pixels, boxes) in enumerate(drawn.values()):
        order = CLASSES[:: 1 if number % 2 else -1]  # each frame numbers its classes anew
        put(root / frames / f"rgb_{number:04d}.png", pixels)
        names = json.dumps({index: {"class": label} for index, label in enumerate(order)})
        put(root / annotations / f"bounding_box_2d_tight_labels_{number:04d}.json", names)
        rows = np.array([(order.index(label), x1, y1, x2 - 1, y2 - 1) for label, x1, y1, x2, y2 in boxes], fields)
        np.save(root / annotations / f"bounding_box_2d_tight_{number:04d}.npy", rows)


def replicator_with_cameras(root, drawn):
    replicator(root, drawn, "Camera_01/rgb", "Camera_01/bounding_box_2d_tight")


EXPORTERS = {
    yolo: "yolo",
    yolo_beside_images: "yolo",
    yolo_polygons_and_list_file: "yolo",
    coco: "coco",
    voc: "voc",
    kitti: "kitti",
    omniverse_kitti: "kitti",
    unity_solo: "unity",
    unity_captures: "unity",
    replicator: "replicator",
    replicator_with_cameras: "replicator",
}
