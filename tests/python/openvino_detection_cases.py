"""Adds the detection operators to the cases."""

import numpy as np
from openvino_cases import BOTH, cases
from openvino_support import f32, given, node, noise, op, uniform


def boxes(*shape, size=1):
    corners = uniform(*shape, 2) * 0.6
    return np.concatenate([corners, corners + 0.1 + uniform(*shape, 2) * 0.3], -1) * size


def grid_of(x):
    return op.gather(op.shape_of(x), [2, 3], 0)


PRIORS = {
    "caffe": {"step": 9.0, "min_size": [8.0, 20.0], "max_size": [16.0, 30.0], "clip": True},
    "squares_last": {"min_size": [8.0], "max_size": [16.0], "min_max_aspect_ratios_order": False},
    "mxnet": {"step": 0.2, "min_size": [0.2, 0.4], "scale_all_sizes": False},
    "dense": {"step": 9.0, "fixed_size": [16.0, 9.0], "density": [3.0, 2.0]},
    "fixed_ratios": {
        "step": 9.0,
        "fixed_size": [16.0],
        "density": [2.0],
        "fixed_ratio": [3.0],
        "aspect_ratio": [],
    },
}
cases(
    "prior_box",
    lambda x, kind: op.prior_box(
        grid_of(x),
        [50, 90],
        {"offset": 0.3, "aspect_ratio": [1.0, 2.0], "flip": True} | PRIORS[kind],
    ),
    kind=PRIORS,
)
cases(
    "prior_box_clustered",
    lambda x: op.prior_box_clustered(
        grid_of(x),
        [50, 90],
        {
            "offset": 0.5,
            "width": [8.0, 20.0],
            "height": [16.0, 3.0],
            "variance": [0.3],
            "clip": False,
        },
    ),
)

DETECTORS = {
    "caffe": {"clip_after_nms": True, "background_label_id": 1},
    "corners": {"code_type": "caffe.PriorBoxParameter.CORNER", "clip_before_nms": True},
    "unlimited": {"keep_top_k": [-1], "variance_encoded_in_target": True},
    "own_locations": {"share_location": False},
    "pixels": {
        "normalized": False,
        "input_width": 90,
        "input_height": 50,
        "variance_encoded_in_target": True,
    },
    "mxnet": {"decrease_label_id": True, "keep_top_k": [20]},
    "refined": {"objectness_score": 0.4},
}


def detection_output(x, kind):
    settings = {
        "keep_top_k": [9],
        "nms_threshold": 0.3,
        "normalized": True,
        "top_k": 7,
        "confidence_threshold": 0.2,
        "code_type": "caffe.PriorBoxParameter.CENTER_SIZE",
    } | DETECTORS[kind]
    priors = boxes(12)
    if kind == "pixels":
        priors = np.concatenate([uniform(12, 1), priors * f32(90, 50, 90, 50)], 1)
    rows = [priors] if settings.get("variance_encoded_in_target") else [priors, uniform(12, 4)]
    offsets = given(noise(2, 48 * (3 if kind == "own_locations" else 1)) / 8)
    first_stage = [given(uniform(2, 24)), given(noise(2, 48) / 8)] if kind == "refined" else []
    return op.detection_output(
        offsets,
        given(uniform(2, 36)),
        given(np.reshape(rows, (1, len(rows), -1))),
        settings,
        *first_stage,
    )


def non_max_suppression(x, encoding, by_score, sigma):
    limits = np.int64([4]), f32(0.3), f32(0.2), f32(sigma)
    return op.non_max_suppression(
        given(boxes(2, 20)), given(uniform(2, 3, 20)), *limits, encoding, by_score, "i32"
    )


def matrix_nms(x, order, across, decay):
    return op.matrix_nms(
        given(boxes(2, 20, size=30)),
        given(uniform(2, 3, 20)),
        order,
        across,
        "i32",
        0.2,
        9,
        12,
        1,
        decay,
        1.5,
        0.3,
        across,
    )


def multiclass_nms(x, order, across, shared):
    inputs = (
        [boxes(2, 20, size=30), uniform(2, 3, 20)]
        if shared
        else [boxes(3, 20, size=30), uniform(3, 20), [12, 8]]
    )
    settings = {
        "sort_result_type": order,
        "sort_result_across_batch": across,
        "output_type": "i32",
        "iou_threshold": 0.6,
        "score_threshold": 0.2,
        "nms_top_k": 9,
        "keep_top_k": 12,
        "background_class": 1,
        "nms_eta": 0.7,
        "normalized": across,
    }
    return op.multiclass_nms(*map(given, inputs), **settings)


def proposal(x, framework, normalize):
    settings = {
        "base_size": 8,
        "clip_before_nms": True,
        "pre_nms_topn": 40,
        "post_nms_topn": 6 if normalize else 30,
        "nms_thresh": 0.4,
        "feat_stride": 8,
        "min_size": 4,
        "ratio": [0.5, 2.0],
        "scale": [1.0, 3.0],
        "clip_after_nms": normalize,
        "normalize": normalize,
        "box_size_scale": 2.0,
        "box_coordinate_scale": 3.0,
        "framework": framework,
    }
    made = node("Proposal", [uniform(1, 8, 5, 6), noise(1, 16, 5, 6), f32(40, 48, 1.5)], **settings)
    return made if normalize else made.output(0)  # The CPU plugin leaves unused scores unset.


def generate_proposals(x, normalized):
    inputs = (
        np.float32([[40, 50, 1.5], [45, 35, 1]]),
        boxes(4, 5, 3, size=50),
        noise(2, 12, 4, 5) / 3,
        uniform(2, 3, 4, 5),
    )
    return op.generate_proposals(*map(given, inputs), 6.0, 0.4, 30, 25, normalized, 1.0, "i32")


cases("detection_output", detection_output, kind=DETECTORS)
cases("nms", non_max_suppression, encoding=["corner", "center"], by_score=BOTH, sigma=[0, 0.5])
cases(
    "matrix_nms", matrix_nms, order=["score", "classid"], across=BOTH, decay=["linear", "gaussian"]
)
cases("multiclass_nms", multiclass_nms, order=["score", "classid"], across=BOTH, shared=BOTH)
cases("proposal", proposal, framework=["", "tensorflow"], normalize=BOTH)
cases("generate_proposals", generate_proposals, normalized=BOTH)
cases(
    "region_yolo",
    lambda x, softmax: op.region_yolo(
        given(noise(2, 16, 3, 4)), 4, 3, 2 if softmax else 6, softmax, [0, 1], 1, 3
    ),
    softmax=BOTH,
)
cases(
    "detectron_detections",
    lambda x, most: node(
        "ExperimentalDetectronDetectionOutput",
        [boxes(14, size=50), noise(14, 12), uniform(14, 3), f32(40, 50, 1)[None]],
        score_threshold=0.3,
        nms_threshold=0.4,
        max_delta_log_wh=0.2,
        num_classes=3,
        post_nms_count=5,
        max_detections_per_image=most,
        class_agnostic_box_regression=False,
        deltas_weights=[10.0, 10.0, 5.0, 5.0],
    ),
    most=[6, 20],
)
cases(
    "detectron_proposals",
    lambda x: node(
        "ExperimentalDetectronGenerateProposalsSingleImage",
        [f32(40, 50, 1), boxes(60, size=50), noise(12, 4, 5) / 3, uniform(3, 4, 5)],
        min_size=6.0,
        nms_threshold=0.4,
        pre_nms_count=30,
        post_nms_count=25,
    ),
)
cases(
    "detectron_grid",
    lambda x, flatten, stride: node(
        "ExperimentalDetectronPriorGridGenerator",
        [boxes(3, size=9), noise(1, 2, 4, 5), noise(1, 3, 32, 60)],
        flatten=flatten,
        h=0,
        w=0,
        stride_x=stride,
        stride_y=2 * stride,
    ),
    flatten=BOTH,
    stride=[0.0, 4.0],
)
cases(
    "detectron_features",
    lambda x, aligned: node(
        "ExperimentalDetectronROIFeatureExtractor",
        [boxes(9, size=500), noise(1, 2, 32, 32), noise(1, 2, 16, 16), noise(1, 2, 8, 8)],
        output_size=3,
        sampling_ratio=2,
        pyramid_scales=[16, 32, 64],
        aligned=aligned,
    ),
    aligned=BOTH,
)
cases(
    "detectron_best",
    lambda x: node("ExperimentalDetectronTopKROIs", [boxes(9), uniform(9)], max_rois=4),
)
