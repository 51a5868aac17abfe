import functools
import http.server
import threading
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import torch
import toy
from conftest import backbone_of, gapguard, quick
from warm import python

from gapguard import api
from gapguard.cache import Cache
from gapguard.errors import DownloadError, UsageError
from gapguard.features.backbone import Backbone
from gapguard.features.classifier import Classifier
from gapguard.features.latents import embed, embed_objects
from gapguard.features.weights import FALLBACK, TORCHVISION_INCEPTION, backbone_weights, classifier_weights


def as_tensor(samples):
    return torch.from_numpy(np.stack([sample.pixels() for sample in samples])).permute(0, 3, 1, 2) / 255


@pytest.fixture
def samples(synthetic):
    return api.load_dataset(synthetic).samples


@pytest.fixture
def mirror(yolov8n, monkeypatch):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=yolov8n.parent)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("GAPGUARD_WEIGHTS_MIRROR", f"http://127.0.0.1:{server.server_port}")
        yield
        server.shutdown()


def test_timm_latents_match_timm_itself(samples):
    import timm
    from torchvision.transforms.functional import normalize

    model = timm.create_model(f"hf-hub:{toy.RESNET}", pretrained=True).eval()
    with torch.no_grad():
        maps = model.forward_features(normalize(as_tensor(samples), (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)))
    backbone = backbone_of(quick(toy.ON_RESNET, "model.precision=fp32"))
    assert embed(samples, backbone).vectors == pytest.approx(maps.mean(dim=(2, 3)).numpy(), abs=1e-4)

    toy.write_yolo(Path("cell"), {"a": (samples[0].pixels(), [("car", 32, 0, 64, 32)])})
    vectors, labels = embed_objects(api.load_dataset("cell").samples, backbone)
    assert (vectors[0], list(labels)) == (pytest.approx(maps[0, :, 0, 1].numpy(), abs=1e-4), ["car"])


@pytest.mark.parametrize(("config", "last_layer"), [("yolov8n.yaml", 9), ("yolo11n.yaml", 10)])
def test_checkpoint_latents_come_from_the_backbones_last_layer(samples, yolov8n, config, last_layer):
    from ultralytics import YOLO

    path = yolov8n
    if last_layer == 10:
        YOLO(config).save(path := Path("own.pt"))
    with torch.no_grad():
        expected = YOLO(path).model.float().eval().model[: last_layer + 1](as_tensor(samples)).mean(dim=(2, 3)).numpy()
    found = embed(samples, backbone_of(quick(f"model.backbone={path}", "model.precision=fp32"))).vectors
    assert np.abs(found - expected).max() <= 1e-3 * np.abs(expected).max()


def test_padding_is_left_out_of_the_latent_vector(samples):
    toy.put("set/a.png", samples[0].pixels()[:40])
    backbone = backbone_of(quick("model.precision=fp32"))
    padded = np.full((1, 64, 96, 3), 114, np.uint8)
    padded[0, :40] = samples[0].pixels()[:40]
    rows = backbone(padded)[-1][0].mean(dim=2).cpu().numpy()
    assert embed(api.load_dataset("set").samples, backbone).vectors[0] == pytest.approx(rows @ [0.8, 0.2], abs=1e-5)


@pytest.mark.parametrize("precision", ["auto", "fp32"])
def test_batch_size_changes_nothing(samples, tmp_path, precision):
    model = quick(f"model.precision={precision}").model
    together = embed(samples, Backbone(model, Cache(1, tmp_path / "a"))).vectors
    apart = Backbone(model, Cache(1, tmp_path / "b"))
    pieces = [embed(samples[start:end], apart).vectors for start, end in ((0, 1), (1, 4), (4, 24))]
    assert np.concatenate(pieces) == pytest.approx(together, abs=1e-5)


def test_a_release_costs_only_its_new_images(fresh_cache):
    def embedded(*settings):
        return gapguard("measure", "set", "--space", "latent", *settings).stderr

    toy.write_yolo(Path("set"), toy.scenes(5, 0))
    assert "Embedding 5 new" in embedded()
    toy.write_yolo(Path("set"), toy.scenes(2, 1))
    assert "Embedding 2 new" in embedded()
    assert "Embedding" not in embedded()
    assert "Embedding 7 new" in embedded("--set", "model.imgsz=64")


def test_stock_weights_are_downloaded_into_the_cache(mirror, fresh_cache, yolov8n):
    weights = backbone_weights(None)
    assert (weights.name, weights.path.read_bytes()) == ("yolov8n.pt", yolov8n.read_bytes())
    assert weights.path.is_relative_to(fresh_cache) and not Path("yolov8n.pt").exists()


def test_ultralytics_newest_stock_model_is_known(fresh_cache):
    with pytest.raises(DownloadError, match=r"yolo26n\.pt cannot be downloaded"):
        backbone_weights("yolo26n.pt")


def test_only_an_unset_backbone_falls_back(fresh_cache, synthetic):
    result = gapguard("measure", synthetic, "--space", "latent", "--json", settings=["model.imgsz=64"])
    assert result.json["model"]["backbone"] == FALLBACK
    assert "yolov8n.pt cannot be downloaded" in result.stderr
    assert [classifier_weights(name).name for name in (None, FALLBACK)] == [TORCHVISION_INCEPTION, FALLBACK]
    for named in (lambda: backbone_weights("yolov8n.pt"), lambda: classifier_weights("inception")):
        with pytest.raises(DownloadError):
            named()
    with pytest.raises(UsageError, match="pins"):
        backbone_weights(FALLBACK, "0" * 64)


@pytest.mark.parametrize("own", [False, True], ids=["a caller's program", "a command"])
def test_ultralytics_is_restricted_only_in_gapguards_own_process(real, own):
    script = f"""
import os, sys
from PIL import Image
from gapguard import api, process
if {own}:
    process.OWNED.set()
api.train(sys.argv[1], api.load_params(None, {[*toy.QUICK, "train.engine=ultralytics", "train.steps=1"]}))
assert Image.open.__module__ == "PIL.Image" and "ULTRALYTICS_SAFE_LOAD" not in os.environ
from ultralytics import utils
print(utils.SAFE_LOAD, not utils.AUTOINSTALL, not utils.LOGGER.isEnabledFor(20), "cache" in str(utils.SETTINGS_FILE))
"""
    *others, last = python("-c", script, real).splitlines()
    assert last.split() == [str(own)] * 4 and "Epoch" not in "".join(others)


def test_inception_matches_pytorch_fid_on_the_same_seeded_weights(samples, monkeypatch):
    from pytorch_fid import inception

    torch.manual_seed(0)
    seeded = inception._inception_v3(num_classes=1008, aux_logits=False, weights=None)
    for layer in seeded.modules():
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight)
    torch.save(seeded.state_dict(), "seeded.pth")
    classifier = Classifier(classifier_weights("seeded.pth"), torch.device("cpu"), Cache(1))
    features, logits = (classifier.outputs(samples[:3], output) for output in ("features", "logits"))

    monkeypatch.setattr(inception, "load_state_dict_from_url", lambda *_, **__: seeded.state_dict())
    with torch.no_grad():
        second_pool, last_pool = inception.InceptionV3([1, 3]).eval()(as_tensor(samples[:3]))
        assert features == pytest.approx(second_pool.mean(dim=(2, 3)).numpy(), abs=1e-4)
        assert logits == pytest.approx(seeded.fc(last_pool.flatten(1)).numpy(), abs=1e-3)
    assert features.shape == (3, 192)
    assert classifier.label.startswith("inception_")  # these are not the published weights


def test_torchvisions_inception_has_its_own_name_and_matches_pytorch_fid(real, samples):
    import safetensors.torch
    from pytorch_fid import fid_score, inception

    weights = classifier_weights(TORCHVISION_INCEPTION)
    network = inception._inception_v3(weights=None, aux_logits=False)
    assert network.load_state_dict(safetensors.torch.load_file(weights.path), strict=False).missing_keys == []
    with patch.object(inception, "_inception_v3", return_value=network):
        reference = inception.InceptionV3([1, 3], use_fid_inception=False).eval()
    train = api.load_dataset(real).split("train")
    with torch.no_grad():
        (ours, last_pool), (theirs, _) = reference(as_tensor(samples)), reference(as_tensor(train))
        probabilities = network.fc(last_pool.flatten(1)).softmax(dim=1).double()
    rows = [side.mean(dim=(2, 3)).double().numpy() for side in (ours, theirs)]
    fid = fid_score.calculate_frechet_distance(
        *(f(side) for side in rows for f in (lambda x: x.mean(0), lambda x: np.cov(x.T)))
    )
    score = (probabilities * (probabilities / probabilities.mean(dim=0)).log()).sum(dim=1).mean().exp().item()

    params = quick(f"measures.network={TORCHVISION_INCEPTION}", "train.steps=2")
    result = api.measure(samples[0].path.parents[1], params, against=real, spaces=["latent", "prediction"])
    assert result.cross["latent"]["fid_inception_torchvision"].mean == pytest.approx(fid, rel=1e-3)
    assert result.measures["prediction"]["is_inception_torchvision"].mean == pytest.approx(score, rel=1e-3)


@pytest.mark.parametrize("size", [(32, 48), (31, 17)])
def test_the_fast_bf16_layers_match_torchs_own(size):
    from copy import deepcopy

    from gapguard.features.inference import for_inference

    torch.manual_seed(0)
    plain = torch.nn.Sequential(torch.nn.Conv2d(4, 8, 3, padding=1, groups=2), torch.nn.MaxPool2d(3, 2, 1))
    maps = torch.randn(2, 4, *size)
    fast = for_inference(deepcopy(plain), torch.device("cpu"), torch.bfloat16)
    assert torch.allclose(fast(maps.bfloat16()).float(), plain(maps), atol=0.03)


def test_folding_batch_norms_leaves_other_threads_networks_alone():
    from concurrent.futures import ThreadPoolExecutor

    from gapguard.features.inference import fold_batch_norms

    head, found = torch.nn.Linear(1, 1), []

    class WhileAnotherTrains(torch.nn.Sequential):
        def forward(self, pixels):
            with ThreadPoolExecutor(1) as pool:
                found.append(pool.submit(head, torch.zeros(1)).result())
            return super().forward(pixels)

    folded = fold_batch_norms(WhileAnotherTrains(torch.nn.Conv2d(3, 3, 1), torch.nn.BatchNorm2d(3)))
    assert [type(layer) for layer in folded] == [torch.nn.Conv2d, torch.nn.Identity]
    assert torch.equal(found[0], head.bias)


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_folding_batch_norms_changes_no_output(order):
    from gapguard.features.inference import fold_batch_norms

    class Reordered(torch.nn.Sequential):
        def forward(self, pixels):
            return self[order[1]](self[order[0]](pixels))

    torch.manual_seed(0)
    network, pixels = Reordered(torch.nn.Conv2d(3, 3, 3), torch.nn.BatchNorm2d(3)).eval(), torch.rand(2, 3, 9, 9)
    network[1].running_mean.normal_()
    assert torch.allclose(fold_batch_norms(network)(pixels), network(pixels), atol=1e-5)
