"""Trains a small network on a made-up energy surface of hydrogen peroxide, H-O-O-H, and writes energy.onnx."""

import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from scipy.stats import qmc
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor

RANGES = {
    "r_oh1": (0.85, 1.25),
    "r_oo": (1.3, 1.75),
    "r_oh2": (0.85, 1.25),
    "angle1": (80, 120),
    "angle2": (80, 120),
    "dihedral": (0, 180),
}


def energy(r_oh1, r_oo, r_oh2, angle1, angle2, dihedral):
    """In eV, of lengths in Å and angles in degrees. A bend or a twist softens as its bond stretches."""

    def stretch(length, depth, stiffness, rest):
        return depth * (1 - np.exp(-stiffness * (length - rest))) ** 2

    def bend(angle, length):
        return 3 * np.exp(-4 * (length - 0.97)) * np.radians(angle - 100) ** 2

    twist = 0.15 * np.exp(-4 * (r_oo - 1.46)) * (np.cos(np.radians(dihedral)) + 0.4) ** 2
    stretches = (
        stretch(r_oh1, 4.5, 2.3, 0.97) + stretch(r_oo, 2.2, 2.4, 1.46) + stretch(r_oh2, 4.5, 2.3, 0.97)
    )
    return stretches + bend(angle1, r_oh1) + bend(angle2, r_oh2) + twist


def as_onnx(network, centre, half_width):
    """One input for each coordinate, so that a study names them."""
    constants = {"centre": centre, "half_width": half_width}
    nodes = [
        helper.make_node("Concat", list(RANGES), ["geometry"], axis=1),
        helper.make_node("Sub", ["geometry", "centre"], ["centred"]),
        helper.make_node("Div", ["centred", "half_width"], ["a0"]),
    ]
    for k, (weights, bias) in enumerate(zip(network.coefs_, network.intercepts_, strict=True)):
        constants |= {f"w{k}": weights, f"b{k}": bias}
        last = k == len(network.coefs_) - 1
        nodes.append(helper.make_node("Gemm", [f"a{k}", f"w{k}", f"b{k}"], ["energy" if last else f"z{k}"]))
        nodes += [] if last else [helper.make_node("Tanh", [f"z{k}"], [f"a{k + 1}"])]
    *inputs, output = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None, 1]) for name in (*RANGES, "energy")
    )
    tensors = [numpy_helper.from_array(value.astype(np.float32), name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, "hydrogen_peroxide", inputs, [output], tensors)
    return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])


if __name__ == "__main__":
    low, high = np.array(list(RANGES.values()), float).T
    centre, half_width = (high + low) / 2, (high - low) / 2
    scaled = 2 * qmc.Sobol(len(RANGES), rng=0).random(2048) - 1
    energies = energy(*(centre + half_width * scaled).T)
    network = MLPRegressor(
        hidden_layer_sizes=[24, 24], activation="tanh", solver="lbfgs", max_iter=1500, tol=0, random_state=0
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        network.fit(scaled[:1536], energies[:1536])
    error = np.sqrt(np.mean((network.predict(scaled[1536:]) - energies[1536:]) ** 2))
    onnx.save(as_onnx(network, centre, half_width), Path(__file__).with_name("energy.onnx"))
    print(f"Wrote energy.onnx. Its RMS error on held-out geometries is {1000 * error:.1f} meV.")
