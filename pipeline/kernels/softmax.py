"""The word softmax, which is most of the cost of every model.

The output layer, its loss and its gradients are computed together, a block of rows at a
time, so that the logits are used while they are still in the processor's cache.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from pipeline.kernels import arrays, can_compile, check_indices, check_shape
from pipeline.kernels.onednn import linear

_CPU_BLOCK_LOGITS = 2**21
_CPU_LEAST_ROWS = 256  # fewer rows do not repay a pass over the weights
_GPU_BLOCK_LOGITS = 2**27
_ROW_STEP = 8  # oneDNN compiles a kernel per shape, so shapes are kept few


def row_blocks(features: Tensor, vocabulary_size: int) -> Iterator[slice]:
    logits = _CPU_BLOCK_LOGITS if features.is_cpu else _GPU_BLOCK_LOGITS
    size = max(_CPU_LEAST_ROWS, logits // vocabulary_size // _CPU_LEAST_ROWS * _CPU_LEAST_ROWS)
    return (slice(start, start + size) for start in range(0, len(features), size))


def _log(probs: Tensor) -> Tensor:
    """The floor keeps a hopeless token from making a sum infinite; gradients are exact."""
    probs = probs.to(torch.promote_types(probs.dtype, torch.float32))
    return probs.clamp_min(torch.finfo(probs.dtype).tiny).log_()


class _BlockedLoss(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, features: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, mask: Tensor
    ) -> Tensor:
        targets, counts = targets[:, None], mask[:, None].float()
        # With a column of ones, one product gives the gradients of both weight and bias.
        counted = torch.cat([features * counts, counts], dim=1).to(features.dtype)
        feature_grads, target_probs, layer_grad = [], [], None
        for rows in row_blocks(features, len(weight)):
            probs = linear(features[rows], weight, bias)
            torch.softmax(probs, dim=1, out=probs)
            target_probs.append(probs.gather(1, targets[rows]))
            logit_grad = probs.scatter_(1, targets[rows], target_probs[-1] - 1)
            feature_grads.append(linear(logit_grad, weight.T))
            if any(ctx.needs_input_grad[1:3]):
                product = linear(counted[rows].T, logit_grad.T)  # [H + 1, V]
                layer_grad = product if layer_grad is None else layer_grad.add_(product)
        ctx.save_for_backward(torch.cat(feature_grads).mul_(counts), layer_grad)
        return -(_log(torch.cat(target_probs)) * counts).sum()

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        (feature_grad, layer_grad), scale = ctx.saved_tensors, grads[0]
        if layer_grad is None:  # the layer is frozen
            return feature_grad * scale, None, None, None, None
        weight_grad = layer_grad[:-1].T
        weight_grad = torch.mul(weight_grad, scale, out=layer_grad.new_empty(weight_grad.shape))
        return feature_grad * scale, weight_grad, layer_grad[-1] * scale, None, None


class _TargetLogProbs(torch.autograd.Function):
    """In a mixture, a row's weight is unknown until the backward pass, so the logits are kept."""

    @staticmethod
    def forward(
        ctx: Any, features: Tensor, weight: Tensor, bias: Tensor, targets: Tensor
    ) -> Tensor:
        probs = linear(features, weight, bias)
        torch.softmax(probs, dim=1, out=probs)
        target_probs = probs.gather(1, targets[:, None])
        probs.scatter_(1, targets[:, None], target_probs - 1)
        ctx.save_for_backward(features, weight, probs)
        return _log(target_probs[:, 0])

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        features, weight, logit_grad = ctx.saved_tensors
        scale = -grads[0][:, None].to(features.dtype)
        feature_grad = linear(logit_grad, weight.T).mul_(scale)
        if not any(ctx.needs_input_grad[1:3]):
            return feature_grad, None, None, None
        layer_grad = linear(torch.cat([features * scale, scale], dim=1).T, logit_grad.T)
        return feature_grad, layer_grad[:-1].T.contiguous(), layer_grad[-1], None


def _compiled_nll(
    features: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, with_grads: bool
) -> tuple[Tensor, list[Tensor]]:
    """Each row's loss, and the gradients of their sum, which are empty unless `with_grads`."""
    from pipeline.kernels.compiled.softmax import cross_entropy

    check_shape(features, len(targets), weight.shape[1])
    check_shape(bias, len(weight))
    check_indices(targets.numpy(), len(weight))
    nll, layer = features.new_empty(len(targets)), (features, weight, bias)
    grads = [each.new_empty(len(each) * with_grads, *each.shape[1:]) for each in layer]
    cross_entropy(*arrays(*layer, targets, nll, *grads))
    return nll, grads


class _CompiledLoss(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, features: Tensor, weight: Tensor, bias: Tensor, targets: Tensor
    ) -> Tensor:
        nll, grads = _compiled_nll(features, weight, bias, targets, with_grads=True)
        ctx.save_for_backward(*grads)
        return nll.sum()

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        return *(each * grads[0] for each in ctx.saved_tensors), None


def summed_nll(
    features: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, mask: Tensor
) -> Tensor:
    """-log softmax(`features` [R, H] @ `weight`.T + `bias`) at `targets`, summed where `mask`."""
    if weight.requires_grad and can_compile(weight.shape[1], features, weight, bias) and mask.any():
        if not mask.all():
            rows = mask.nonzero()[:, 0]
            features, targets = features.index_select(0, rows), targets[rows]
        return _CompiledLoss.apply(features, weight, bias, targets)
    return _BlockedLoss.apply(features, weight, bias, targets, mask)


target_log_probs = _TargetLogProbs.apply


@torch.no_grad()
def log_probs(features: Tensor, weight: Tensor, bias: Tensor, words: Tensor | None) -> Tensor:
    """For `features` [R, H]: log p of `words` [R] as [R], or with None of all as [R, V]."""
    if words is not None and can_compile(weight.shape[1], features, weight, bias):
        return -_compiled_nll(features, weight, bias, words, with_grads=False)[0]
    parts = []
    for rows in row_blocks(features, len(weight)):
        block = features[rows]
        padded = functional.pad(block, (0, 0, 0, -len(block) % _ROW_STEP))
        scores = linear(padded, weight, bias)[: len(block)]
        torch.log_softmax(scores, dim=1, out=scores)
        parts.append(scores if words is None else scores.gather(1, words[rows, None])[:, 0])
    return parts[0] if len(parts) == 1 else torch.cat(parts)
