"""A plain PyTorch 2D-TAN, pool variant, to time ourselves against.

It loads official checkpoints and gives the official numbers. Unlike the official code it
computes its masks once, not in every call.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.tan2d.cases import (
    DATASETS,
    WORD_WIDTH,
    Case,
    Program,
    examples,
    official_weights,
    word_vectors,
)
from tlrr_jax.spans import length_strides, valid_cells


class Peer(nn.Module):
    def __init__(
        self, *, features: int, word_width: int, width: int, clips: int, kernel: int, depth: int
    ) -> None:
        super().__init__()
        self.clips, self.strides = clips, length_strides(clips)
        self.frame_layer = nn.ModuleDict({"vis_conv": nn.Conv1d(features, width, 1)})
        self.fusion_layer = nn.ModuleDict(
            {
                "textual_encoder": nn.LSTM(word_width, width, 3, batch_first=True),
                "tex_linear": nn.Linear(width, width),
                "vis_conv": nn.Conv2d(width, width, 1),
            }
        )
        self.padding = depth * (kernel // 2)
        convs = nn.ModuleList(nn.Conv2d(width, width, kernel) for _ in range(depth))
        self.map_layer = nn.ModuleDict({"convs": convs})
        self.pred_layer = nn.Conv2d(width, 1, 1)

        cells = valid_cells(clips)
        mask = torch.tensor(cells.mask).float()[None, None]
        constants = {
            "mask": mask,
            "places": torch.tensor(cells.first * clips + cells.last),
            "spans": torch.tensor(cells.spans).float(),
        }
        for layer, padding in enumerate([self.padding] + [0] * (depth - 1)):
            counts = functional.conv2d(mask, torch.ones(1, 1, kernel, kernel), padding=padding)
            mask = (counts > 0.5).float()
            constants[f"factors{layer}"] = mask / counts.round().clamp(min=1)
        for name, constant in constants.items():
            self.register_buffer(name, constant, persistent=False)

    def read(self, words: Tensor, word_counts: Tensor) -> Tensor:
        """The sentence's vector. This is kept out of `score`, as an LSTM does not compile."""
        states, _ = self.fusion_layer["textual_encoder"](words)
        last = states[torch.arange(len(words), device=words.device), word_counts - 1]
        return self.fusion_layer["tex_linear"](last)

    def score(self, rows: Tensor, sentence: Tensor) -> Tensor:
        """Logits of the valid cells, (batch, cells)."""
        frames = self.frame_layer["vis_conv"]
        rows = functional.linear(rows, frames.weight[..., 0], frames.bias).relu()
        clips = rows.unflatten(1, (self.clips, -1)).mean(dim=2)
        pooled, previous = [clips], 1
        for stride in list(self.strides.values())[1:]:
            taps, step = (2, 1) if stride == previous else (3, 2)
            pooled.append(pooled[-1].unfold(1, taps, step).amax(dim=-1))
            previous = stride
        image = clips.new_zeros(len(clips), self.clips**2, clips.shape[-1])
        image[:, self.places] = torch.cat(pooled, dim=1)
        image = image.unflatten(1, (self.clips, self.clips)).permute(0, 3, 1, 2)  # Channels last.

        image = self.fusion_layer["vis_conv"](image) * sentence[:, :, None, None]
        image = functional.normalize(image) * self.mask
        # The layer's own padding is faster, but sends oneDNN's backward pass to reference code.
        padding = self.padding
        if torch.is_grad_enabled():
            image, padding = functional.pad(image, [padding] * 4), 0
        for layer, conv in enumerate(self.map_layer["convs"]):
            image = functional.conv2d(image, conv.weight, conv.bias, 1, 0 if layer else padding)
            image = image.relu()
            image = image * getattr(self, f"factors{layer}").to(image.dtype)
        return self.pred_layer(image).flatten(1)[:, self.places].float()

    def loss(self, logits: Tensor, truth: Tensor) -> Tensor:
        """Cross-entropy with targets that rise from IoU 0.5 to 1, as published for Charades."""
        truth = truth[:, None]
        inner, outer = torch.minimum(truth, self.spans), torch.maximum(truth, self.spans)
        ious = (inner[..., 1] - outer[..., 0]).clamp(min=0) / (outer[..., 1] - inner[..., 0])
        return functional.binary_cross_entropy_with_logits(logits, (2 * ious - 1).clamp(0, 1))


def program(case: Case) -> Program:
    """The peer's side of a case. Like ours, it trains in TF32 on a GPU and predicts in float32."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    training = case.task == "training"
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = training

    sizes = DATASETS[case.dataset]._asdict()
    sizes = {name: sizes[name] for name in ("features", "clips", "kernel", "depth")}
    model = Peer(word_width=WORD_WIDTH, width=case.width, **sizes)
    model.load_state_dict({key: torch.tensor(w) for key, w in official_weights(case).items()})
    model.map_layer.to(memory_format=torch.channels_last)
    model.to(device).train(training)
    if not training:  # Cast once, rather than by autocast in every call.
        model.map_layer.to(getattr(torch, case.dtype))
    batch = {name: torch.tensor(array, device=device) for name, array in examples(case).items()}
    words = torch.tensor(word_vectors(), device=device)[batch["words"]]
    optimizer = torch.optim.Adam(model.parameters(), 1e-4, fused=True)

    def call(score: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        autocast = torch.autocast(device, torch.bfloat16, enabled=case.dtype == "bfloat16")
        with torch.set_grad_enabled(training), autocast:
            logits = score(batch["rows"], model.read(words, batch["word_counts"]))
        if not training:
            return logits.sigmoid().cpu()
        loss = model.loss(logits, batch["spans"])
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 10)
        optimizer.step()
        return loss.detach().cpu()

    def tune() -> Tensor:
        result = call(model.score)
        torch.cuda.empty_cache()  # Frees the memory of cuDNN's trial runs.
        torch.cuda.reset_peak_memory_stats()
        return result

    if device == "cpu":
        return Program([partial(call, model.score)], lambda: None, compiles=False)
    compiled = torch.compile(model.score, mode="reduce-overhead" if case.batch == 1 else None)
    calls = [partial(call, compiled), partial(call, model.score)]
    return Program(calls, torch.cuda.max_memory_allocated, tune=tune)
