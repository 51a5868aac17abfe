gapguard:
  version: 1
  data:
    real: data/demo/real
    synthetic: data/demo/synthetic
    format: null  # recognised from each folder
    classes: {}  # rename, merge or drop, as in {vehicle: car, sign: null}
    split: {val: 0.25, test: 0.25, seed: 0}  # only for real data that has no splits
    group_by: null  # a regular expression; images whose names match alike are one scene
    link_roots: []  # folders outside a dataset that its links may point into
    ignore: []  # files that are no training data, as .gitignore writes them
  contract:
    edge_tolerance_px: 2.0
    warn_unlabelled_share: 0.3
    max_unlabelled_share: 0.9
    min_contrast: 1.0
    duplicate_tolerance: 24.0
    expectations: []
  model:
    backbone: timm/resnet18.a1_in1k
    sha256: 80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612
    imgsz: 192
    window: null  # for small objects: the side of the windows that networks learn from
    sample: 300  # the frames that networks see of a set with more than twice as many; null is all
    precision: auto
    device: auto
  measures:
    image_size: 128
    max_pairs: 50000
    network: timm/resnet18.a1_in1k
    seed: 0
  train:
    engine: cached
    steps: null  # null is the engine's own number
    epochs: 90
    batch: null  # null is the engine's own size
    views: 6
    real_share: auto  # the real share of what is sampled: auto is at least half. Set null if your trainer just pools all images
    real_finish: auto  # the share of the steps, at the end, on real data alone: auto is 0.25 if real_share is auto, or else 0
    weights: {}  # of synthetic sources, as in {town1: 2, town2: 0}; the others have 1
    seed: 0
    freeze: true  # false lets the ultralytics engine train the backbone too
    command: []  # the command engine's program and arguments
    timeout_s: 21600.0  # for one run of that command
  gate:
    rule: trial
    engine: null  # the trial's; null is light
    max_f1_drop: 0.03
    trial_steps: 300
    min_class_boxes: 30
    seed: 0
  recipe:
    steps: 300
    seeds: 3
  augment:
    size: 256
    rw-on-vw: {seed: 0, patches: 2, max_overlap: 0.1}
    vw-on-rw: {seed: 0, patches: 2, max_overlap: 0.1}
    noise-on-vw: {seed: 0, patches: 2, max_overlap: 0.1}
    noise-on-rw: {seed: 0, patches: 2, max_overlap: 0.1}
    mixup: {seed: 0}
    noise: {seed: 0}
    mfda: {seed: 0}
    vae: {steps: 1500, latent_channels: 16, seed: 0}
  study:
    amounts: [200]
    steps: 300
    seeds: 3
    pipeline_seeds: 1
    real_share: 0.5  # unless train.real_share is a number
  demo:
    seed: 0
    ship_types: [container, tanker, ferry]
    scale: [0.2, 0.5]
    light: [0.8, 1.0]
    sea_state: [0.0, 0.3]
  cache:
    max_gb: 10.0
  compute:
    engine: local
  tracking:
    experiment: gapguard
