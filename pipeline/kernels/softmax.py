"""The word softmax, which is most of the cost of every model.

The output layer, its loss and its gradients are computed together, a block of rows at a time, so
that the logits are used while they are still in the processor's cache.

Shapes: `features` are [R, H], `weight` is [V, H], `bias` is [V] and `targets` are [R], for R rows,
states of size H and a vocabulary of V words. Losses are in nats.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from pipeline.kernels import arrays, can_compile, check_indices, check_shape
from pipeline.kernels.onednn import linear

# About how many logits a block has on the CPU.
_CPU_BLOCK_LOGITS = 2**21
# A block's rows are a multiple of this. Fewer would not repay a pass over the weights.
_CPU_LEAST_ROWS = 256
# About how many logits a block has on a GPU.
_GPU_BLOCK_LOGITS = 2**27
# `log_probs` pads a block to a multiple of this many rows, as oneDNN compiles a kernel per shape.
_ROW_STEP = 8


def row_blocks(features: Tensor, vocabulary_size: int) -> Iterator[slice]:
    """Yield slices that cut the rows of `features` into blocks, each to be scored at once."""
    logits = _CPU_BLOCK_LOGITS if features.is_cpu else _GPU_BLOCK_LOGITS
    size = max(_CPU_LEAST_ROWS, logits // vocabulary_size // _CPU_LEAST_ROWS * _CPU_LEAST_ROWS)
    return (slice(start, start + size) for start in range(0, len(features), size))


def _log(probs: Tensor) -> Tensor:
    """Return the logarithm of `probs`, in at least float32.

    A floor keeps a hopeless token from making a sum infinite. The callers compute their gradients
    apart from it, so those stay exact.
    """
    probs = probs.to(torch.promote_types(probs.dtype, torch.float32))
    return probs.clamp_min(torch.finfo(probs.dtype).tiny).log_()


class _BlockedLoss(torch.autograd.Function):
    """The summed loss in torch. Its gradients are computed in the forward pass, block by block."""

    @staticmethod
    def forward(
        ctx: Any, features: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, mask: Tensor
    ) -> Tensor:
        """Return a softmax layer's cross-entropy at `targets`, summed where `mask` is True.

        The logits are `features @ weight.T + bias`, with a row per target.
        """
        targets, counts = targets[:, None], mask[:, None].float()
        # With a column of ones, one product gives the gradients of both weight and bias.
        counted = torch.cat([features * counts, counts], dim=1).to(features.dtype)
        feature_grads, target_probs, layer_grad = [], [], None
        for rows in row_blocks(features, len(weight)):
            probs = linear(features[rows], weight, bias)
            torch.softmax(probs, dim=1, out=probs)
            target_probs.append(probs.gather(1, targets[rows]))
            # The gradient of the logits is their softmax, minus 1 at the target.
            logit_grad = probs.scatter_(1, targets[rows], target_probs[-1] - 1)
            feature_grads.append(linear(logit_grad, weight.T))
            if any(ctx.needs_input_grad[1:3]):
                product = linear(counted[rows].T, logit_grad.T)  # [H + 1, V]
                layer_grad = product if layer_grad is None else layer_grad.add_(product)
        ctx.save_for_backward(torch.cat(feature_grads).mul_(counts), layer_grad)
        return -(_log(torch.cat(target_probs)) * counts).sum()

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        """Return the gradients of the features, weight and bias, and None for targets and mask."""
        (feature_grad, layer_grad), scale = ctx.saved_tensors, grads[0]
        if layer_grad is None:  # the layer is frozen
            return feature_grad * scale, None, None, None, None
        weight_grad = layer_grad[:-1].T
        weight_grad = torch.mul(weight_grad, scale, out=layer_grad.new_empty(weight_grad.shape))
        return feature_grad * scale, weight_grad, layer_grad[-1] * scale, None, None


class _TargetLogProbs(torch.autograd.Function):
    """Each target's log-probability, for a model that mixes the softmax with other sources.

    There a row's weight in the loss is unknown until the backward pass, so the gradient of all the
    logits is kept until then.
    """

    @staticmethod
    def forward(
        ctx: Any, features: Tensor, weight: Tensor, bias: Tensor, targets: Tensor
    ) -> Tensor:
        """Return each row's log p(target), where the logits are `features @ weight.T + bias`."""
        probs = linear(features, weight, bias)
        torch.softmax(probs, dim=1, out=probs)
        target_probs = probs.gather(1, targets[:, None])
        probs.scatter_(1, targets[:, None], target_probs - 1)
        ctx.save_for_backward(features, weight, probs)
        return _log(target_probs[:, 0])

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        """Return the gradients of the features, the weight and the bias, and None for targets."""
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
    """Return a softmax layer's -log p(target) for each row, and the gradients of their sum.

    Compiled code computes both. The list has the gradients of the features, the weight and the
    bias. They have no rows unless `with_grads` is True.
    """
    from pipeline.kernels.compiled.softmax import cross_entropy

    check_shape(features, len(targets), weight.shape[1])
    check_shape(bias, len(weight))
    check_indices(targets.numpy(), len(weight))
    nll, operands = features.new_empty(len(targets)), (features, weight, bias)
    grads = [
        operand.new_empty(len(operand) if with_grads else 0, *operand.shape[1:])
        for operand in operands
    ]
    cross_entropy(*arrays(*operands, targets, nll, *grads))
    return nll, grads


class _CompiledLoss(torch.autograd.Function):
    """The summed loss by the kernel, which computes the gradients in the forward pass."""

    @staticmethod
    def forward(
        ctx: Any, features: Tensor, weight: Tensor, bias: Tensor, targets: Tensor
    ) -> Tensor:
        """Return the summed cross-entropy of logits `features @ weight.T + bias` at `targets`."""
        nll, grads = _compiled_nll(features, weight, bias, targets, with_grads=True)
        ctx.save_for_backward(*grads)
        return nll.sum()

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        """Return the gradients of the features, the weight and the bias, and None for targets."""
        return *(saved_grad * grads[0] for saved_grad in ctx.saved_tensors), None


def summed_nll(
    features: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, mask: Tensor
) -> Tensor:
    """Return the sum of -log softmax(`features` @ `weight`.T + `bias`) at the `targets`.

    Only rows where `mask` [R] is True count. The result is a scalar with gradients.
    """
    if weight.requires_grad and can_compile(weight.shape[1], features, weight, bias) and mask.any():
        if not mask.all():
            # The kernel takes no mask, so it is given only the rows that count.
            rows = mask.nonzero()[:, 0]
            features, targets = features.index_select(0, rows), targets[rows]
        return _CompiledLoss.apply(features, weight, bias, targets)
    return _BlockedLoss.apply(features, weight, bias, targets, mask)


# `target_log_probs(features, weight, bias, targets)` returns log p(`targets`) [R], with gradients.
target_log_probs = _TargetLogProbs.apply


@torch.no_grad()
def log_probs(features: Tensor, weight: Tensor, bias: Tensor, words: Tensor | None) -> Tensor:
    """Return each row's log-probability of its id in `words`, by a linear layer and a softmax.

    If `words` is None, the result is [row, vocabulary], for all words. It has no gradients.
    """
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
