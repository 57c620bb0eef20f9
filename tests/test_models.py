import copy
import re
from pathlib import Path

import pytest
import timm
import torch
from safetensors.torch import save_file
from torch.utils._python_dispatch import TorchDispatchMode
from torchvision.transforms import Normalize

from lesionflow.catalog import MODELS, REVISIONS
from lesionflow.errors import UserError
from lesionflow.models import hub
from lesionflow.models.attention import ResidualGate, SelfAttention, cbam
from lesionflow.models.factory import build
from lesionflow.training.gradcam import heat_maps
from lesionflow.training.hardware import avoid_slow_cpu_kernels
from support import TINY_MODEL

VIEWS = ["MLO", "CC", "US"]


def network(model, views=VIEWS, classes=4, size=64, pretrained=None, device="meta", scaled=False):
    settings = {
        "model": model,
        "views": views,
        "classes": "abcde"[:classes],
        "training": {"image_size": size, "backbone_scaling": scaled},
    }
    with torch.device(device):
        return build(settings, pretrained)


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
def test_every_model_maps_cases_to_class_logits(model):
    assert network(model, size=224)(torch.empty(2, 3, 224, 224, device="meta")).shape == (2, 4)


def test_a_backbone_is_fed_with_the_scaling_of_its_pretraining():
    grey = torch.rand(2, 1, 28, 28)
    [(_, fed)] = network("dinov2_small", ["US"], size=28, scaled=True).batches(grey)
    imagenet = Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    torch.testing.assert_close(fed, imagenet(grey.expand(-1, 3, -1, -1)))


@pytest.mark.parametrize(("views", "classes", "size"), [(["CC"], 2, 32), (["US", "MLO"], 5, 96)])
def test_the_fusion_network_takes_any_views_classes_and_size(views, classes, size):
    images = torch.empty(3, len(views), size, size, device="meta")
    assert network("mdl_iia", views, classes)(images).shape == (3, classes)


def test_mdl_iia_has_the_papers_parameters_and_shapes():
    model, seen = network("mdl_iia"), {}
    assert sum(parameter.numel() for parameter in model.parameters()) == 95_791_769
    for name, layer in model.named_modules():
        layer.register_forward_hook(
            lambda _, i, o, name=name: seen.setdefault(name, []).append(
                (*i[0].shape, "->", *o.shape)
            )
        )
    model(torch.empty(1, 3, 256, 256, device="meta"))
    # One call with a batch of two: MLO and CC go through one trunk together.
    assert seen["trunks.MG.conv1"] == [(2, 3, 256, 256, "->", 2, 64, 128, 128)]
    for modality, views in [("MG", 2), ("US", 1)]:
        assert seen[f"trunks.{modality}.layer3"] == [
            (views, 512, 32, 32, "->", views, 1024, 16, 16)
        ]
        assert seen[f"intra.{modality}"] == [
            (1, 1024, 16, 16 * views, "->", 1, 1024, 16, 16 * views)
        ]
        assert seen[f"trunks.{modality}.layer4"] == [(views, 1024, 16, 16, "->", views, 2048, 8, 8)]
    assert seen["inter"] == [(1, 2048, 8, 24, "->", 1, 2048, 8, 24)]
    assert seen["gate"] == [(1, 6144, 8, 8, "->", 1, 6144, 8, 8)]
    assert seen["head"] == [(1, 6144, "->", 1, 4)]


@pytest.mark.parametrize(
    ("model", "trunks", "attentions", "gate"),
    [
        ("us_resnet50", ["US"], 0, "Identity"),
        ("mg_resnet50", ["MG"], 0, "Identity"),
        ("multi_resnet50", ["MG", "US"], 0, "Identity"),
        ("multi_resnet50_se", ["MG", "US"], 0, "SEModule"),
        ("mulr_inter_sa", ["MG", "US"], 1, "Identity"),
        ("mulr_ii_sa", ["MG", "US"], 3, "Identity"),
        ("mulr_inter_csa", ["MG", "US"], 0, "ResidualGate"),
    ],
)
def test_the_ablations_switches(model, trunks, attentions, gate):
    built = network(model)
    count = sum(isinstance(layer, SelfAttention) for layer in built.modules())
    assert (list(built.trunks), count, type(built.gate).__name__) == (trunks, attentions, gate)


@torch.no_grad()
def test_fusion_keeps_each_cases_views_and_positions_together():
    model, seen = network("mdl_iia", device="cpu").eval(), []
    images = torch.randn(2, 3, 64, 64, generator=torch.Generator().manual_seed(0))
    model.gate.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    model(images)
    trunks = [model.trunks[modality] for modality in ("MG", "MG", "US")]
    maps = [trunk.forward_features(images[:, [k] * 3]) for k, trunk in enumerate(trunks)]
    torch.testing.assert_close(seen[0], torch.cat(maps, dim=1), atol=1e-4, rtol=1e-4)


@torch.no_grad()
def test_self_attention_follows_the_plain_formula():
    torch.manual_seed(0)
    block, x = SelfAttention(16), torch.randn(2, 16, 3, 5)
    assert torch.equal(block(x), x)
    block.gamma.fill_(0.7)
    query, key, value = (layer(x).flatten(2) for layer in (block.query, block.key, block.value))
    weights = torch.einsum("bci,bcj->bij", query, key).softmax(dim=2)
    torch.testing.assert_close(
        block(x), x + 0.7 * torch.einsum("bij,bcj->bci", weights, value).view_as(x)
    )


@torch.no_grad()
@pytest.mark.parametrize(("make", "kernel", "residual"), [(cbam, 7, 0), (ResidualGate, 3, 1)])
def test_the_gates_follow_the_plain_formula(make, kernel, residual):
    torch.manual_seed(0)
    gate, x = make(32), torch.randn(2, 32, 4, 4)
    pixels = x.flatten(2)
    y = x * torch.sigmoid(
        gate.channel_mlp(pixels.mean(2)) + gate.channel_mlp(pixels.max(2).values)
    ).view(2, 32, 1, 1)
    spatial = torch.sigmoid(
        gate.spatial(torch.cat([y.mean(1, True), y.max(1, True).values], dim=1))
    )
    torch.testing.assert_close(gate(x), y * spatial + residual * x)
    assert gate.spatial.kernel_size == (kernel, kernel)


def test_two_classes_train_with_binary_cross_entropy():
    logits = network(TINY_MODEL, ["US"], 2, device="cpu")(torch.randn(4, 1, 32, 32))
    labels, losses = torch.tensor([0, 1, 1, 0]), torch.nn.functional
    expected = losses.binary_cross_entropy_with_logits(logits[:, 1], labels.float())
    torch.testing.assert_close(losses.cross_entropy(logits, labels), expected)


def test_pretrained_weights_reach_every_trunk_or_are_an_error():
    published = timm.create_model("test_resnet").state_dict()
    save_file(published, "right.safetensors")
    for trunk in network(
        TINY_MODEL, pretrained=Path("right.safetensors"), device="cpu"
    ).trunks.values():
        assert all(torch.equal(value, published[key]) for key, value in trunk.state_dict().items())
    save_file(timm.create_model("test_vit").state_dict(), "wrong.safetensors")
    Path("empty.safetensors").touch()
    for name in ("wrong", "empty", "absent"):
        with pytest.raises(UserError, match="does not hold the weights"):
            network(TINY_MODEL, pretrained=Path(f"{name}.safetensors"), device="cpu")


def test_each_named_model_fetches_its_weights_at_a_fixed_commit(monkeypatch):
    def download(repository, _name, revision):
        Path("downloaded").write_text(f"{repository} {revision}")
        return "downloaded"

    monkeypatch.setattr(hub, "hf_hub_download", download)
    backbones = {model.backbone for model in MODELS.values()}
    assert backbones == REVISIONS.keys()
    for backbone in backbones:
        hub.fetch_weights(backbone, Path("weights"))
        assert re.fullmatch(f"timm/{backbone} [0-9a-f]{{40}}", Path("weights").read_text())


def test_heat_is_confined_to_the_views_that_a_model_sees():
    torch.manual_seed(0)
    heat = heat_maps(
        network("us_resnet50", device="cpu"),
        torch.rand(1, 3, 96, 96).expand(4, -1, -1, -1),
        torch.arange(4),
    )
    assert heat.max(axis=(0, 2, 3)).tolist() == [0, 0, 1]


def under_bfloat16(model, images):
    """The features, and the kernels that computed them: attention's, and each convolution's."""
    kernels = set()

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, _types, args=(), kwargs=None):
            name = function.overloadpacket.__name__
            if name == "convolution" and args[-1] > 1:
                kernels.add((args[1].shape[-1], args[3][0], args[0].dtype))
            elif "attention" in name:
                kernels.add("fused attention")
            return function(*args, **(kwargs or {}))

    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16), Watch():
        return model(images), kernels


@pytest.mark.parametrize(
    ("backbone", "kernels"),
    [
        ("test_vit", set()),
        (
            "mobilenetv3_small_050",
            {(3, 1, torch.bfloat16), *((k, s, torch.float32) for k, s in [(3, 2), (5, 1), (5, 2)])},
        ),
    ],
)
def test_bfloat16_avoids_the_slow_cpu_kernels_and_gives_the_same_features(backbone, kernels):
    torch.manual_seed(0)
    usual, images = timm.create_model(backbone, num_classes=0).eval(), torch.randn(1, 3, 160, 160)
    tuned = copy.deepcopy(usual)
    avoid_slow_cpu_kernels(tuned, 160)
    (expected, slow), (features, used) = (under_bfloat16(each, images) for each in (usual, tuned))
    assert used == kernels != slow
    assert features.dtype == expected.dtype
    assert (features - expected).norm() < 0.05 * expected.norm()


def test_gradients_reach_a_fusion_trunk_with_channels_last():
    fusion = network("mdl_iia", ["MLO", "CC"], device="cpu").to(memory_format=torch.channels_last)
    strides = []

    def watch(_layer, _inputs, output):
        output.register_hook(lambda gradient: strides.append(gradient.stride(1)))

    for stage in (fusion.trunks["MG"].layer3, fusion.trunks["MG"].layer4):
        stage.register_forward_hook(watch)
    fusion(torch.randn(2, 2, 64, 64)).sum().backward()
    assert strides == [1, 1]
