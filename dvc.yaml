stages:
  gap_demo_real:
    cmd: python stages/gap_demo.py real
    deps:
      - stages/gap_demo.py
    params:
      - gapguard.demo.seed
    outs:
      - data/demo/real
  gap_demo_synthetic:
    cmd: python stages/gap_demo.py synthetic
    deps:
      - stages/gap_demo.py
    params:
      - gapguard.demo
    outs:
      - data/demo/synthetic
  gap_demo_releases:
    cmd: python stages/gap_demo.py releases
    deps:
      - stages/gap_demo.py
    params:
      - gapguard.demo.seed
    outs:
      - data/demo/releases
  gap_validate:
    cmd: python stages/gap_validate.py
    deps:
      - stages/gap_validate.py
      - ${gapguard.data.real}
      - ${gapguard.data.synthetic}
    params:
      - gapguard.data.real
      - gapguard.data.synthetic
      - gapguard.data.format
      - gapguard.data.classes
      - gapguard.data.split
      - gapguard.data.group_by
      - gapguard.data.link_roots
      - gapguard.data.ignore
      - gapguard.contract
    outs:
      - results/gapguard/contract_holds
      - results/gapguard/validate.json
      - results/gapguard/data_docs:
          persist: true
  gap_measure:
    cmd: python stages/gap_measure.py
    deps:
      - stages/gap_measure.py
      - results/gapguard/contract_holds
      - ${gapguard.data.real}
      - ${gapguard.data.synthetic}
    params:
      - gapguard.data.real
      - gapguard.data.synthetic
      - gapguard.data.format
      - gapguard.data.classes
      - gapguard.data.split
      - gapguard.data.group_by
      - gapguard.data.ignore
      - gapguard.contract.duplicate_tolerance
      - gapguard.model.backbone
      - gapguard.model.sha256
      - gapguard.model.imgsz
      - gapguard.model.window
      - gapguard.model.sample
      - gapguard.model.precision
      - gapguard.measures
    metrics:
      - results/gapguard/metrics/measure.json:
          cache: false
    plots:
      - results/gapguard/measure.json:
          cache: false
          template: stages/gap_scatter.json
          x: first
          y: second
          title: Latent PCA
  gap_train_real:
    cmd: python stages/gap_train.py real
    deps:
      - stages/gap_train.py
      - results/gapguard/contract_holds
      - ${gapguard.data.real}
    params:
      - gapguard.data.format
      - gapguard.data.classes
      - gapguard.data.split
      - gapguard.data.group_by
      - gapguard.data.ignore
      - gapguard.contract.duplicate_tolerance
      - gapguard.model.backbone
      - gapguard.model.sha256
      - gapguard.model.imgsz
      - gapguard.model.window
      - gapguard.model.sample
      - gapguard.model.precision
      - gapguard.train.engine
      - gapguard.train.steps
      - gapguard.train.epochs
      - gapguard.train.batch
      - gapguard.train.views
      - gapguard.train.seed
      - gapguard.train.freeze
      - gapguard.train.command
    metrics:
      - results/gapguard/metrics/train_real.json:
          cache: false
    plots:
      - results/gapguard/train_real.json:
          cache: false
          x: confidence
          y: f1
          title: real only
  gap_train:
    cmd: python stages/gap_train.py both results/gapguard/detector
    deps:
      - stages/gap_train.py
      - results/gapguard/contract_holds
      - ${gapguard.data.real}
      - ${gapguard.data.synthetic}
    params:
      - gapguard.data.real
      - gapguard.data.synthetic
      - gapguard.data.format
      - gapguard.data.classes
      - gapguard.data.split
      - gapguard.data.group_by
      - gapguard.data.ignore
      - gapguard.contract.duplicate_tolerance
      - gapguard.model.backbone
      - gapguard.model.sha256
      - gapguard.model.imgsz
      - gapguard.model.window
      - gapguard.model.sample
      - gapguard.model.precision
      - gapguard.train.engine
      - gapguard.train.steps
      - gapguard.train.epochs
      - gapguard.train.batch
      - gapguard.train.views
      - gapguard.train.seed
      - gapguard.train.freeze
      - gapguard.train.command
      - gapguard.train.real_share
      - gapguard.train.real_finish
      - gapguard.train.weights
    outs:
      - results/gapguard/detector
    metrics:
      - results/gapguard/metrics/train.json:
          cache: false
    plots:
      - results/gapguard/train.json:
          cache: false
          x: confidence
          y: f1
          title: real + synthetic
  gap_measure_predictions:
    cmd: python stages/gap_measure.py predictions
    deps:
      - stages/gap_measure.py
      - results/gapguard/contract_holds
      - ${gapguard.data.real}
      - ${gapguard.data.synthetic}
    params:
      - gapguard.data.format
      - gapguard.data.classes
      - gapguard.data.split
      - gapguard.data.group_by
      - gapguard.data.ignore
      - gapguard.contract.duplicate_tolerance
      - gapguard.model.backbone
      - gapguard.model.sha256
      - gapguard.model.imgsz
      - gapguard.model.window
      - gapguard.model.sample
      - gapguard.model.precision
      - gapguard.measures.network
      - gapguard.train.engine
      - gapguard.train.steps
      - gapguard.train.epochs
      - gapguard.train.batch
      - gapguard.train.views
      - gapguard.train.seed
      - gapguard.train.freeze
      - gapguard.train.command
      - gapguard.train.weights
      - gapguard.gate.trial_steps
      - gapguard.gate.seed
    metrics:
      - results/gapguard/metrics/predictions.json:
          cache: false
  gap_track:
    cmd: python stages/gap_track.py
    deps:
      - stages/gap_track.py
      - results/gapguard/measure.json
      - results/gapguard/metrics/predictions.json
      - results/gapguard/train_real.json
      - results/gapguard/train.json
    always_changed: true
  gap_recipe:
    cmd: python stages/gap_recipe.py
    deps:
      - stages/gap_recipe.py
      - results/gapguard/contract_holds
      - ${gapguard.data.real}
      - ${gapguard.data.synthetic}
    params:
      - gapguard.data.format
      - gapguard.data.classes
      - gapguard.data.split
      - gapguard.data.group_by
      - gapguard.data.ignore
      - gapguard.contract.duplicate_tolerance
      - gapguard.model.backbone
      - gapguard.model.sha256
      - gapguard.model.imgsz
      - gapguard.model.window
      - gapguard.model.sample
      - gapguard.model.precision
      - gapguard.train.engine
      - gapguard.train.steps
      - gapguard.train.epochs
      - gapguard.train.batch
      - gapguard.train.views
      - gapguard.train.seed
      - gapguard.train.freeze
      - gapguard.train.command
      - gapguard.recipe
    outs:
      - results/gapguard/recipe_report
  gap_track_recipe:
    cmd: python stages/gap_track.py recipe
    deps:
      - stages/gap_track.py
      - results/gapguard/recipe_report
    always_changed: true
  gap_advise:
    cmd: python stages/gap_advise.py
    deps:
      - stages/gap_advise.py
      - results/gapguard/contract_holds
      - ${gapguard.data.real}
      - ${gapguard.data.synthetic}
    params:
      - gapguard.data.format
      - gapguard.data.classes
      - gapguard.data.split
      - gapguard.data.group_by
      - gapguard.data.ignore
      - gapguard.contract.duplicate_tolerance
      - gapguard.model.backbone
      - gapguard.model.sha256
      - gapguard.model.imgsz
      - gapguard.model.window
      - gapguard.model.sample
      - gapguard.model.precision
      - gapguard.train.real_share
      - gapguard.train.real_finish
      - gapguard.train.weights
      - gapguard.train.batch
      - gapguard.train.views
      - gapguard.train.freeze
      - gapguard.gate.engine
      - gapguard.gate.trial_steps
      - gapguard.gate.seed
      - gapguard.augment.rw-on-vw
      - gapguard.augment.vw-on-rw
      - gapguard.augment.noise-on-vw
      - gapguard.augment.noise-on-rw
      - gapguard.augment.mixup
      - gapguard.augment.noise
      - gapguard.augment.mfda
      - gapguard.augment.vae
    outs:
      - results/gapguard/advice_report
      - results/gapguard/advised
  gap_track_advice:
    cmd: python stages/gap_track.py advice
    deps:
      - stages/gap_track.py
      - results/gapguard/advice_report
      - results/gapguard/advised
    always_changed: true
  gap_vae:
    cmd: python stages/gap_vae.py
    deps:
      - stages/gap_vae.py
      - results/gapguard/contract_holds
      - ${gapguard.data.real}
      - ${gapguard.data.synthetic}
    params:
      - gapguard.data.format
      - gapguard.data.classes
      - gapguard.data.split
      - gapguard.data.group_by
      - gapguard.data.ignore
      - gapguard.contract.duplicate_tolerance
      - gapguard.augment.size
      - gapguard.augment.vae
    outs:
      - results/gapguard/vae.safetensors
  gap_augment:
    foreach:
      - rw-on-vw
      - vw-on-rw
      - noise-on-vw
      - noise-on-rw
      - mixup
      - noise
    do:
      cmd: python stages/gap_augment.py ${item}
      deps:
        - stages/gap_augment.py
        - results/gapguard/contract_holds
        - ${gapguard.data.real}
        - ${gapguard.data.synthetic}
      params:
        - gapguard.data.format
        - gapguard.data.classes
        - gapguard.data.split
        - gapguard.data.group_by
        - gapguard.data.ignore
        - gapguard.contract.duplicate_tolerance
        - gapguard.augment.size
        - gapguard.study.amounts
        - gapguard.augment.${item}
      outs:
        - results/gapguard/augmented/${item}
  gap_augment_mfda:
    cmd: python stages/gap_augment.py mfda
    deps:
      - stages/gap_augment.py
      - results/gapguard/contract_holds
      - ${gapguard.data.real}
      - ${gapguard.data.synthetic}
      - results/gapguard/vae.safetensors
    params:
      - gapguard.data.format
      - gapguard.data.classes
      - gapguard.data.split
      - gapguard.data.group_by
      - gapguard.data.ignore
      - gapguard.contract.duplicate_tolerance
      - gapguard.augment.size
      - gapguard.study.amounts
      - gapguard.augment.mfda
    outs:
      - results/gapguard/augmented/mfda
  gap_study_references:
    cmd: python stages/gap_study.py references
    deps:
      - stages/gap_study.py
      - results/gapguard/contract_holds
      - ${gapguard.data.real}
      - ${gapguard.data.synthetic}
    params:
      - gapguard.data.format
      - gapguard.data.classes
      - gapguard.data.split
      - gapguard.data.group_by
      - gapguard.data.ignore
      - gapguard.contract.duplicate_tolerance
      - gapguard.model.backbone
      - gapguard.model.sha256
      - gapguard.model.imgsz
      - gapguard.model.window
      - gapguard.model.sample
      - gapguard.model.precision
      - gapguard.measures
      - gapguard.train.engine
      - gapguard.train.steps
      - gapguard.train.epochs
      - gapguard.train.batch
      - gapguard.train.views
      - gapguard.train.seed
      - gapguard.train.freeze
      - gapguard.train.command
      - gapguard.train.real_share
      - gapguard.train.real_finish
      - gapguard.train.weights
      - gapguard.study.amounts
      - gapguard.study.steps
      - gapguard.study.pipeline_seeds
      - gapguard.study.real_share
    outs:
      - results/gapguard/study/references.json
  gap_study:
    foreach:
      - rw-on-vw
      - vw-on-rw
      - noise-on-vw
      - noise-on-rw
      - mixup
      - noise
      - mfda
    do:
      cmd: python stages/gap_study.py ${item}
      deps:
        - stages/gap_study.py
        - results/gapguard/contract_holds
        - ${gapguard.data.real}
        - ${gapguard.data.synthetic}
        - results/gapguard/augmented/${item}
      params:
        - gapguard.data.format
        - gapguard.data.classes
        - gapguard.data.split
        - gapguard.data.group_by
        - gapguard.data.ignore
        - gapguard.contract.duplicate_tolerance
        - gapguard.model.backbone
        - gapguard.model.sha256
        - gapguard.model.imgsz
        - gapguard.model.window
        - gapguard.model.sample
        - gapguard.model.precision
        - gapguard.measures
        - gapguard.train.engine
        - gapguard.train.steps
        - gapguard.train.epochs
        - gapguard.train.batch
        - gapguard.train.views
        - gapguard.train.seed
        - gapguard.train.freeze
        - gapguard.train.command
        - gapguard.train.real_share
        - gapguard.train.real_finish
        - gapguard.train.weights
        - gapguard.study.amounts
        - gapguard.study.steps
        - gapguard.study.pipeline_seeds
        - gapguard.study.real_share
      outs:
        - results/gapguard/study/${item}.json
  gap_report:
    cmd: python stages/gap_report.py
    deps:
      - stages/gap_report.py
      - ${gapguard.data.real}
      - ${gapguard.data.synthetic}
      - results/gapguard/augmented
      - results/gapguard/study
    outs:
      - results/gapguard/study_report
    metrics:
      - results/gapguard/metrics/study.json:
          cache: false
    plots:
      - results/gapguard/plots/study.csv:
          cache: false
          template: stages/gap_lines.json
          x: amount
          y: val_f1
          title: F1 against amount
  gap_track_study:
    cmd: python stages/gap_track.py study
    deps:
      - stages/gap_track.py
      - results/gapguard/study_report
    always_changed: true
