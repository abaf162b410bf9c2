"""Puts three trained transformers into benchmarks/models/, for `make bench SECTIONS=real-transformers`.

They come from Hugging Face and take 700 MB. MiniLM is published in ONNX, and the other two are exported here
by PyTorch's default exporter. This needs the extras torch and onnx, and the package transformers.
"""

import shutil
from importlib import import_module
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).with_name("models")


def export(model: Any, example: dict[str, Any], axes: dict[int, str], path: Path) -> None:
    import_module("torch").onnx.export(
        model.eval(),
        kwargs=example,
        f=path,
        dynamic_shapes=dict.fromkeys(example, axes),
        external_data=False,
        verbose=False,
    )


def main() -> None:
    torch, transformers, hub = map(import_module, ("torch", "transformers", "huggingface_hub"))
    FOLDER.mkdir(exist_ok=True)
    published = hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    shutil.copyfile(published, FOLDER / "all-MiniLM-L6-v2.onnx")

    encoder = transformers.AutoModel.from_pretrained("distilbert/distilbert-base-uncased")
    tokens = {name: torch.ones(2, 12, dtype=torch.int64) for name in ("input_ids", "attention_mask")}
    export(encoder, tokens, {0: "batch", 1: "sequence"}, FOLDER / "distilbert.onnx")

    classifier = transformers.AutoModelForImageClassification.from_pretrained("google/vit-base-patch16-224")
    export(classifier, {"pixel_values": torch.zeros(2, 3, 224, 224)}, {0: "batch"}, FOLDER / "vit.onnx")


if __name__ == "__main__":
    main()
