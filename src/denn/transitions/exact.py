"""Exact transition counts.

Along the trajectory `x(θ) = cos θ·x0 + sin θ·x1`, each linear piece of a neuron (a branch, a Maxout
kernel, a side of a ReLU) is a sinusoid `a·cos θ + b·sin θ + c`. Its coefficients are constant until
a neuron of the previous layer has a transition. A layer therefore maps its inputs' initial
coefficients and their updates to the same for its outputs, and the angle at which two sinusoids
intersect has a closed form.
"""

import math
from dataclasses import dataclass

import numba
import numpy as np

from denn.nn.jit import Kernel

END_ANGLE = math.pi / 2
ANGLE_TOLERANCE = 1e-9  # intersections closer than this, in radians, are simultaneous
RELATIVE_TOLERANCE = 1e-12  # values closer than this fraction of the coefficients' scale are equal
UPDATE_COLUMNS = 5  # θ, the index of the input, and the increments of its a, b and c
_compile_helper = numba.njit(error_model="numpy", fastmath={"contract", "reassoc", "nsz"})

# The cosine and sine of a segment's start, those of its end, and its squared length over 8.
type Segment = tuple[float, float, float, float, float]


@dataclass(frozen=True)
class PiecewiseLayer:
    """A layer in which each neuron outputs the maximum of its pieces; the lowest index wins a tie.

    Input `i`, times `weight[o, k, i]`, is added to piece `first_piece[o, i] + k` of neuron `o`.
    """

    weight: np.ndarray  # [neurons, pieces per input, inputs]
    first_piece: np.ndarray  # [neurons, inputs]
    bias: np.ndarray  # [neurons, pieces]
    is_pooled: bool = True  # if False, every piece is an input of the next layer


def count_transitions(layers: list[PiecewiseLayer], x0: np.ndarray, x1: np.ndarray) -> list[int]:
    """Return the number of transitions in each layer along the trajectory from `x0` to `x1`."""
    coefficients = np.stack([x0, x1, np.zeros_like(x0)]).astype(np.float64)
    updates = np.zeros((0, UPDATE_COLUMNS))
    counts = []
    for index, layer in enumerate(layers):
        if not layer.is_pooled and len(updates):
            raise ValueError(f"layer {index} is unpooled, which only the first layer may be")
        dtype, is_last = layer.weight.dtype, index == len(layers) - 1
        pieces = np.zeros((len(layer.bias), 3, layer.bias.shape[1]))
        pieces[:, 2] = layer.bias
        _accumulate_kernel(dtype, layer.weight, layer.first_piece, coefficients, pieces)
        unpooled_coefficients = np.ascontiguousarray(pieces.transpose(1, 0, 2).reshape(3, -1))
        coefficients, updates, transition_count = _trace_layer(layer, pieces, updates, not is_last)
        if not layer.is_pooled:
            coefficients, updates = unpooled_coefficients, updates[:0]
        counts.append(transition_count)
    return counts


def _trace_layer(
    layer: PiecewiseLayer, pieces: np.ndarray, updates: np.ndarray, record_updates: bool
) -> tuple[np.ndarray, np.ndarray, int]:
    """Return the outputs' initial coefficients, their updates, and the number of transitions.

    The angles of `updates` divide the trajectory into segments. Whole-array operations are done
    here, because Numba takes seconds to compile them.
    """
    angles = np.concatenate([[0.0], updates[:, 0], [END_ANGLE]])
    boundaries = np.stack([angles, np.cos(angles), np.sin(angles)])
    scales, coefficients = np.abs(pieces).max(axis=(1, 2)), np.zeros((3, len(pieces)))
    arrays = layer.weight, layer.first_piece, pieces, scales, updates, boundaries, coefficients
    output_updates, transition_count = _trace_kernel(layer.weight.dtype, *arrays, record_updates)
    order = np.argsort(output_updates[:, 0], kind="stable")
    return coefficients, output_updates[order], transition_count


def _accumulate_pieces(
    weight: np.ndarray, first_piece: np.ndarray, coefficients: np.ndarray, pieces: np.ndarray
) -> None:
    """Add the weighted input `coefficients` to `pieces`, which has shape [neurons, 3, pieces]."""
    neuron_count, pieces_per_input, input_count = weight.shape
    for neuron in range(neuron_count):
        for k in range(pieces_per_input):
            if pieces_per_input == pieces.shape[2]:
                for term in range(3):
                    pieces[neuron, term, k] += _compute_dot(weight[neuron, k], coefficients[term])
                continue
            for i in range(input_count):
                piece = first_piece[neuron, i] + k
                for term in range(3):
                    pieces[neuron, term, piece] += weight[neuron, k, i] * coefficients[term, i]


@_compile_helper
def _compute_dot(left: np.ndarray, right: np.ndarray) -> float:
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


def _trace_neurons(
    weight: np.ndarray,
    first_piece: np.ndarray,
    pieces: np.ndarray,
    scales: np.ndarray,
    updates: np.ndarray,
    boundaries: np.ndarray,
    initial_coefficients: np.ndarray,
    record_updates: bool,
) -> tuple[np.ndarray, int]:
    """Track each neuron's maximal piece, modifying `pieces` and filling `initial_coefficients`.

    Returns the outputs' updates, if `record_updates`, and the number of transitions.
    """
    neuron_count, pieces_per_input, _ = weight.shape
    angles, cos, sin = boundaries[0], boundaries[1], boundaries[2]
    transition_count = 0
    output_updates = [(0.0, 0.0, 0.0, 0.0, 0.0)][:0]  # empty, with a type that Numba can infer
    for neuron in range(neuron_count):
        a, b, c = pieces[neuron, 0], pieces[neuron, 1], pieces[neuron, 2]
        scale = scales[neuron]
        winner, output = -1, (0.0, 0.0, 0.0)
        for index in range(len(angles) - 1):
            if index:
                row, i = index - 1, int(updates[index - 1, 1])
                da, db, dc = updates[row, 2], updates[row, 3], updates[row, 4]
                for k in range(pieces_per_input):
                    piece, factor = first_piece[neuron, i] + k, weight[neuron, k, i]
                    a[piece] += factor * da
                    b[piece] += factor * db
                    c[piece] += factor * dc
                scale = max(scale, abs(weight[neuron, 0, i]) * (abs(da) + abs(db) + abs(dc)))
            angle, end = angles[index], angles[index + 1]
            curvature_margin = (end - angle) ** 2 / 8
            segment = cos[index], sin[index], cos[index + 1], sin[index + 1], curvature_margin
            tolerance = RELATIVE_TOLERANCE * scale
            while end - angle > ANGLE_TOLERANCE:
                next_winner, next_angle = winner, end
                if winner < 0 or _may_change_winner(a, b, c, winner, segment, tolerance):
                    next_winner, next_angle = _find_winner(
                        a, b, c, max(winner, 0), angle, end, segment, tolerance
                    )
                current = a[next_winner], b[next_winner], c[next_winner]
                if winner < 0:
                    for term in range(3):
                        initial_coefficients[term, neuron] = current[term]
                elif record_updates and current != output:
                    delta = current[0] - output[0], current[1] - output[1], current[2] - output[2]
                    output_updates.append((angle, float(neuron), delta[0], delta[1], delta[2]))
                transition_count += winner >= 0 and next_winner != winner
                winner, output, angle = next_winner, current, next_angle
    update_array = np.empty((len(output_updates), UPDATE_COLUMNS))
    for row in range(len(output_updates)):
        for column in range(UPDATE_COLUMNS):
            update_array[row, column] = output_updates[row][column]
    return update_array, transition_count


@_compile_helper
def _compute_upper_bound(a: float, b: float, c: float, segment: Segment) -> float:
    """Bound a sinusoid on `segment` by its larger endpoint plus the linear interpolation error."""
    endpoint = max(a * segment[0] + b * segment[1], a * segment[2] + b * segment[3])
    return endpoint + c + (abs(a) + abs(b)) * segment[4]


@_compile_helper
def _may_change_winner(
    a: np.ndarray, b: np.ndarray, c: np.ndarray, winner: int, segment: Segment, tolerance: float
) -> bool:
    """Return whether another piece may equal piece `winner` in `segment`, which is rare."""
    candidate_count, winner_a, winner_b, winner_c = 0, a[winner], b[winner], c[winner]
    for j in range(len(a)):
        bound = _compute_upper_bound(a[j] - winner_a, b[j] - winner_b, c[j] - winner_c, segment)
        candidate_count += bound >= -tolerance
    return candidate_count > 1


@_compile_helper
def _find_winner(
    a: np.ndarray,
    b: np.ndarray,
    c: np.ndarray,
    candidate: int,
    start: float,
    end: float,
    segment: Segment,
    tolerance: float,
) -> tuple[int, float]:
    """Return the piece that is maximal just after `start`, and an angle up to which it stays so.

    `candidate` is that piece if it is maximal halfway to its next intersection with another piece.
    Evaluating at the midpoint keeps the ties and rounding at intersections out of the decision.
    """
    stop = end
    for _ in range(len(a) + 1):
        for j in range(len(a)):
            da, db, dc = a[j] - a[candidate], b[j] - b[candidate], c[j] - c[candidate]
            if (
                _compute_upper_bound(da, db, dc, segment) >= 0
                and _compute_upper_bound(-da, -db, -dc, segment) >= 0
            ):
                stop = min(stop, _find_next_root(da, db, dc, start + ANGLE_TOLERANCE, tolerance))
        cos, sin = math.cos((start + stop) / 2), math.sin((start + stop) / 2)
        winner, maximum = 0, -np.inf
        for j in range(len(a)):
            value = a[j] * cos + b[j] * sin + c[j]
            if value > maximum + tolerance:
                winner, maximum = j, value
        if winner == candidate:
            break
        candidate = winner
    return candidate, stop


@_compile_helper
def _find_next_root(a: float, b: float, c: float, start: float, tolerance: float) -> float:
    """Return the first θ from `start` with `a·cos θ + b·sin θ + c = 0`, double roots included."""
    amplitude = math.hypot(a, b)
    if amplitude <= tolerance or abs(c) > amplitude + tolerance:
        return np.inf
    phase, offset = math.atan2(b, a), math.acos(min(1.0, max(-1.0, -c / amplitude)))
    return start + min(
        (phase - offset - start) % (2 * math.pi), (phase + offset - start) % (2 * math.pi)
    )


_accumulate_kernel = Kernel(_accumulate_pieces)
_trace_kernel = Kernel(_trace_neurons)
