"""MKELN: the multiple kernel empirical learning network of Liu, Liu, Wu, Li, Zhang and Yang."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from export.estimators.classifier import LabelledRows
from export.estimators.compose import Chain
from export.estimators.enhanced import AUTOENCODER_IMAGES, EnhancedFields
from export.estimators.fields import LocalReceptiveFields
from export.estimators.kernels import EmpiricalKernelMap
from export.estimators.layer import Layer, check_count, check_positive, new_seed, sample_rows
from export.estimators.pictures import (
    ImageClassifier,
    Modality,
    checked_modalities,
    each_as_image,
)


@dataclass(eq=False, repr=False)
class MKELNClassifier(ImageClassifier):
    """Local and global receptive fields, on plain and masked images, under a kernel map.

    Parameters
    ----------
    n_local, n_global : the number of maps of each kind; ``n_global`` may be 0.
    field_size, pool, stride : see ``LocalReceptiveFields``.
    mask_spread : the width of the mask's Gaussian, as a share of the image's side.
    mask_level : the height at which the Gaussian is cut flat.
    n_landmarks, gaussian_share, width, degree : see ``EmpiricalKernelMap``.
    modalities : see ``MSLRFClassifier``. Their features are joined before the kernel map.
    C : the inverse of the ridge term.
    random_state : seeds the filters and the choice of landmarks.
    """

    n_local: int = 7
    n_global: int = 7
    _: KW_ONLY
    field_size: int = 4
    pool: int = 3
    stride: int = 2
    mask_spread: float = 0.35
    mask_level: float = 0.6
    n_landmarks: int = 1000
    gaussian_share: float = 0.7
    width: float = 2.0
    degree: int = 2
    modalities: Sequence[Modality] | None = None
    C: float = 1000.0
    random_state: Any = None

    def fit_features(self, samples: LabelledRows, random: np.random.RandomState) -> Layer:
        """Fit each modality's fields, and the kernel map over them all."""
        check_count(0, n_global=self.n_global)
        check_count(n_local=self.n_local, n_landmarks=self.n_landmarks)
        check_positive(mask_spread=self.mask_spread, mask_level=self.mask_level)
        modalities = checked_modalities(self.modalities, samples.rows.shape[1:])
        fields = each_as_image(modalities, lambda: self.fields(random))
        kernel_map = EmpiricalKernelMap(
            self.n_landmarks,
            gaussian_share=self.gaussian_share,
            width=self.width,
            degree=self.degree,
            random_state=new_seed(random),
        )
        rows = sample_rows(samples.rows, max(self.n_landmarks, AUTOENCODER_IMAGES), random)
        return Chain([fields, kernel_map]).fit(rows)

    def fields(self, random: np.random.RandomState) -> EnhancedFields:
        """The unfitted fields for one modality."""
        local = LocalReceptiveFields(
            (self.field_size,),
            n_maps=self.n_local,
            pool=self.pool,
            stride=self.stride,
            random_state=new_seed(random),
        )
        mask = (self.mask_spread, self.mask_level)
        return EnhancedFields(local, self.n_global, mask, new_seed(random))
