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
        rows = [("DontCare", 1, 1, 5, 5), *boxes]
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
        put(folder / "step0.camera.PixelPosition.exr", b"v/1")
        values = [
            {"labelId": CLASSES.index(label), "labelName": label, "origin": [x1, y1], "dimension": [x2 - x1, y2 - y1]}
            for label, x1, y1, x2, y2 in boxes
        ]
        annotation = {"@type": "type.unity.com/unity.solo.BoundingBox2DAnnotation", "values": values}
        position = {"@type": "type.unity.com/unity.solo.PixelPosition", "filename": "step0.camera.PixelPosition.exr"}
        capture = {"filename": "step0.camera.png", "dimension": [WIDTH, HEIGHT], "annotations": [annotation, position]}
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
        put(root / annotations / f"diffuse_albedo_{number:04d}.npy", b"Any annotator's")
        names = json.dumps({index: {"class": label} for index, label in enumerate(order)})
        put(root / annotations / f"bounding_box_2d_tight_labels_{number:04d}.json", names)
        rows = np.array([(order.index(label), x1, y1, x2 - 1, y2 - 1) for label, x1, y1, x2, y2 in boxes], fields)
        np.save(root / annotations / f"bounding_box_2d_tight_{number:04d}.npy", rows)


def replicator_with_cameras(root, drawn):
    replicator(root, drawn, "Camera_01/rgb", "Camera_01/bounding_box_2d_tight")


def labelme(root, drawn):
    for name, (pixels, boxes) in drawn.items():
        put(root / f"{name}.png", pixels)
        shapes = [
            {"label": label, "points": [[x2, y2], [x1, y1]], "group_id": None, "shape_type": "rectangle", "flags": {}}
            if position
            else {"label": label, "points": [[x1, y1], [x2, y1], [x1, y2]], "group_id": None, "shape_type": "polygon"}
            for position, (label, x1, y1, x2, y2) in enumerate(boxes)
        ]
        shapes.insert(1, {"label": "wheel", "points": [[3, 4]], "shape_type": "point"})
        size = {"imageHeight": HEIGHT, "imageWidth": WIDTH}
        document = {"version": "5.4.1", "flags": {}, "shapes": shapes, "imagePath": f"..\\old\\{name}.png", **size}
        put(root / f"{name}.json", json.dumps(document, indent=2))


def _lines(records):
    return "".join(f"{json.dumps(each)}\n" for each in records)


def imagefolder(root, drawn):
    records = []
    for name, (pixels, boxes) in drawn.items():
        put(root / "train" / f"{name}.png", pixels)
        bboxes = [[x1, y1, x2 - x1, y2 - y1] for _, x1, y1, x2, y2 in boxes]
        objects = {"bbox": bboxes, "categories": [CLASSES.index(box[0]) for box in boxes]}
        records.append({"file_name": f"{name}.png", "objects": objects})
    put(root / "train/metadata.jsonl", _lines(records))
    feature = "{name: categories, dtype: {class_label: {names: {'0': car, '1': bus}}}}"
    put(
        root / "README.md", f"---\ndataset_info:\n  features:\n  - name: objects\n    sequence: [{feature}]\n---\nCars."
    )


def imagefolder_with_names(root, drawn):
    records = []
    for name, (pixels, boxes) in drawn.items():
        put(root / "frames" / f"{name}.png", pixels)
        objects = [{"label": label, "bbox": [x1, y1, x2 - x1, y2 - y1]} for label, x1, y1, x2, y2 in boxes]
        records.append({"file_name": f"frames/{name}.png", "objects": objects})
    put(root / "metadata.jsonl", _lines(records))


def ndjson(root, drawn):
    records = [{"type": "dataset", "task": "detect", "class_names": dict(enumerate(CLASSES))}]
    for name, (pixels, boxes) in drawn.items():
        put(root / "images/train" / f"{name}.png", pixels)
        rows = [json.loads(f"[{row.replace(' ', ',')}]") for row in yolo_rows(boxes, CLASSES).splitlines()]
        image = {"type": "image", "file": f"{name}.png", "url": "https://example.com/a.png", "split": "train"}
        records.append(image | {"width": WIDTH, "height": HEIGHT, "annotations": {"boxes": rows}})
    put(root / "set.ndjson", _lines(records))


def kubric(root, drawn):
    instances = []
    for number, (pixels, boxes) in enumerate(drawn.values()):
        put(root / f"rgba_{number:05}.png", pixels)
        for channel in ("segmentation", "forward_flow", "object_coordinates"):
            put(root / f"{channel}_{number:05}.png", pixels * 0)
        put(root / f"depth_{number:05}.tiff", np.ones((HEIGHT, WIDTH), np.float32))
        for label, x1, y1, x2, y2 in boxes:
            bbox = [y1 / HEIGHT, x1 / WIDTH, y2 / HEIGHT, x2 / WIDTH]
            instances.append({"category": label, "mass": 1.5, "bbox_frames": [number], "bboxes": [bbox]})
    put(root / "metadata.json", json.dumps({"metadata": {"resolution": [WIDTH, HEIGHT]}, "instances": instances}))
    put(root / "data_ranges.json", "{}")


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
    labelme: "labelme",
    imagefolder: "imagefolder",
    imagefolder_with_names: "imagefolder",
    ndjson: "ndjson",
    kubric: "kubric",
}
