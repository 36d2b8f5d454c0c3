"""Segment a scan block by block, so that memory does not grow with its size times its classes."""

import io
import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import torch
from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor

from marginscope.errors import InputError
from marginscope.microct.itk_files import to_itk
from marginscope.microct.network.record import weights_folder
from marginscope.microct.volume import Volume, VoxelSize, filled_indices, size_text
from marginscope.progress import Progress, no_progress

BLOCK_PX = 320


class Segmenter:
    """The mean of a model's ``folds``; ``mirror`` adds nnU-Net's eight reflections."""

    def __init__(
        self, model: Path, folds: Sequence[int], device: torch.device, mirror: bool = True
    ) -> None:
        try:
            with redirect_stdout(io.StringIO()):
                self._net = nnUNetPredictor(use_mirroring=mirror, device=device, allow_tqdm=False)
                self._net.initialize_from_trained_model_folder(str(weights_folder(model)), folds)
        # Each form of checkpoint has errors of its own, with no other base in common.
        except Exception as error:
            raise InputError(
                f"Cannot load the model {model} ({error}). Copy it again, or update nnunetv2 if "
                "a newer one trained it."
            ) from error
        if device.type == "cpu" and torch.backends.mkldnn.is_available():
            _prefer_onednn(self._net.network)
        self._passes = len(folds) * (8 if mirror else 1)
        self._axes = self._net.plans_manager.transpose_forward
        planned, back = self._net.configuration_manager, self._net.plans_manager.transpose_backward
        self._patch_px = [planned.patch_size[axis] for axis in back]
        z, y, x = (planned.spacing[axis] * 1e3 for axis in back)
        self._voxel_um = z, y, x

    def segment(self, image: Volume, progress: Progress = no_progress) -> Volume:
        scale = np.divide(image.voxel_um, self._voxel_um)
        if not 1 / 4 < np.cbrt(scale.prod()) < 4:
            raise InputError(
                f"The scan has voxels of {size_text(image.voxel_um)} µm, but the model learnt from "
                f"{size_text(self._voxel_um)} µm. Check --voxel-size-um, or train at this size."
            )
        if np.allclose(scale, 1, atol=0.01):
            return replace(image, voxels=self._label(image.voxels, progress))
        shape = np.round(image.voxels.shape * scale).astype(int).tolist()
        labels = self._label(_resized(image.voxels, shape, sitk.sitkLinear), progress)
        return replace(image, voxels=_resized(labels, image.voxels.shape, sitk.sitkLabelLinear))

    def _label(self, grey: np.ndarray, progress: Progress) -> np.ndarray:
        labels = np.zeros(grey.shape, np.uint8)
        # nnU-Net trains on the box around the non-zero voxels, standardised within that box.
        box = tuple(slice(filled[0], filled[-1] + 1) for filled in filled_indices(grey))
        grey, result = grey[box], labels[box]
        mean = grey.mean(dtype=np.float64)
        deviation = math.sqrt(np.mean([np.square(plane - mean).mean() for plane in grey])) or 1.0
        blocks = list(itertools.product(*map(_spans, grey.shape, self._patch_px, strict=True)))
        total = self._passes * sum(self._windows(block) for block in blocks)
        done = itertools.count(1)
        with self._net.network.register_forward_hook(
            lambda *_: progress("Segmenting", next(done), total)
        ):
            for block in blocks:
                read, kept = zip(*block, strict=True)
                data = (grey[read].astype(np.float32) - np.float32(mean)) / np.float32(deviation)
                logits = self._net.predict_logits_from_preprocessed_data(
                    torch.from_numpy(np.ascontiguousarray(data.transpose(self._axes))[None])
                )
                best = np.stack([plane.argmax(0).byte().numpy() for plane in logits.unbind(1)])
                result[read][kept] = best.transpose(np.argsort(self._axes))[kept]
        return labels

    def _windows(self, block: tuple[tuple[slice, slice], ...]) -> int:
        return math.prod(
            max(1, math.ceil((read.stop - read.start - patch) / (patch / 2)) + 1)
            for (read, _), patch in zip(block, self._patch_px, strict=True)
        )


def _prefer_onednn(network: torch.nn.Module) -> None:
    """For one small patch torch picks a convolution several times slower than oneDNN's."""
    for layer in network.modules():
        if isinstance(layer, torch.nn.Conv3d):
            layer.register_forward_pre_hook(lambda _, inputs: inputs[0].to_mkldnn())
            layer.register_forward_hook(lambda _, inputs, output: output.to_dense())


def _spans(length: int, patch_px: int) -> Iterator[tuple[slice, slice]]:
    """Blocks along one axis, and the part of each that is kept.

    They overlap by half a patch, as nnU-Net's windows do, so blocks add almost no work.
    """
    half = math.ceil(patch_px / 2)
    size = max(BLOCK_PX // half, 2) * half
    reached = 0
    for start in range(0, max(length - half, 1), size - half):
        start = max(min(start, length - patch_px), 0)
        stop = min(start + size, length)
        end = stop if stop == length else stop - half // 2
        yield slice(start, stop), slice(reached - start, end - start)
        reached = end


def _resized(voxels: np.ndarray, shape: Sequence[int], interpolator: int) -> np.ndarray:
    """The same extent in ``shape`` voxels."""
    unit: VoxelSize = (1e3, 1e3, 1e3)
    step = np.divide(voxels.shape, shape)[::-1]
    resample = sitk.ResampleImageFilter()
    resample.SetSize(list(shape[::-1]))
    resample.SetInterpolator(interpolator)
    resample.SetOutputOrigin(((step - 1) / 2).tolist())
    resample.SetOutputSpacing(step.tolist())
    return sitk.GetArrayFromImage(resample.Execute(to_itk(Volume(voxels, unit))))
