"""Trained models: ONNX files and scikit-learn estimators, and the relevances of the dense ones."""

import os
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import hint_adaptive as ha
from hint_adaptive.explanations.relevance import epsilon_rule, gamma_rule, propagate
from hint_adaptive.inputs import read_study
from hint_adaptive.inputs.template import draft_study
from hint_adaptive.simulators import as_backend
from hint_adaptive.simulators.conformance import check_backend
from hint_adaptive.simulators.network import Layer, NotDenseError
from tests.service.server import Server

onnx = pytest.importorskip("onnx")
node = onnx.helper.make_node
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RNG = np.random.default_rng(0)
W = {"w0": RNG.normal(size=(3, 8)), "w1": RNG.normal(size=(8, 8)), "w2": RNG.normal(size=(8, 2))}
X = RNG.uniform(-1, 1, (7, 3))
RELU = [
    node("MatMul", ["x", "w0"], ["z0"]),
    node("Relu", ["z0"], ["a0"]),
    node("MatMul", ["a0", "w1"], ["z1"]),
    node("Relu", ["z1"], ["a1"]),
    node("MatMul", ["a1", "w2"], ["y"]),
]


def relu_network(x):
    return np.maximum(np.maximum(x @ W["w0"], 0) @ W["w1"], 0) @ W["w2"]


@pytest.fixture
def saved(tmp_path):
    def save(nodes, inputs=None, constants=W, dtype=np.float32, **options):
        kind = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        shapes = (inputs or {"x": [None, 3]}) | {"y": None}
        *ins, out = (onnx.helper.make_tensor_value_info(name, kind, shapes[name]) for name in shapes)
        tensors = [onnx.numpy_helper.from_array(np.asarray(x, dtype), name) for name, x in constants.items()]
        graph = onnx.helper.make_graph(nodes, "test", ins, [out], tensors)
        model = onnx.helper.make_model_gen_version(graph, opset_imports=[onnx.helper.make_opsetid("", 17)])
        onnx.save(model, tmp_path / "model.onnx", **options)
        return {"kind": "onnx", "path": str(tmp_path / "model.onnx")}

    return save


def evaluate(model, names="abc", points=X):
    return (
        as_backend(model)
        .build(list(names))
        .run(dict(zip(names, points.T, strict=True)), np.arange(len(points)))
    )


def explore(model, names="abc", budget=150):
    return ha.explore(model, dict.fromkeys(names, (-1, 1)), budget=budget, workers=0, progress=False)


def confirmed(report):
    return [entry.pair for entry in report.ranking() if entry.verdict == "confirmed"]


@pytest.mark.parametrize("shape", [[None, 3], ["batch", 3], [1, 3], [4, 3], [3]])
def test_one_tensor_is_filled_in_order_whatever_its_batch(saved, shape):
    outputs = evaluate(saved(RELU, {"x": shape}))
    assert list(outputs) == ["y[0]", "y[1]"]
    assert np.column_stack(list(outputs.values())) == pytest.approx(relu_network(X), abs=1e-5)
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


def test_inputs_are_filled_by_name(saved):
    keys = saved([node("Concat", ["p", "q"], ["x"], axis=1), *RELU], {"q": [None, 2], "p": [None, 1]})
    keys |= {"fixed": {"q[0]": 0.5}, "outputs": ["y[1]"]}
    expected = relu_network(np.column_stack([X[:, 1], np.full(7, 0.5), X[:, 0]]))[:, 1]
    assert evaluate(keys, ["q[1]", "p"], X[:, :2]) == {"y[1]": pytest.approx(expected, abs=1e-5)}
    assert as_backend(keys).network(["q[1]", "p"], "y[1]").inputs == ["p", "q[0]", "q[1]"]


@pytest.mark.parametrize(
    ("names", "keys", "message"),
    [
        ("ab", {}, "takes 3 numbers, but there are 2 parameters"),
        (["x[1]", "x[0]", "x2"], {}, r"no input 'x2'. Did you mean 'x\[2\]'"),
        (["x[1]", "x[0]"], {}, r"needs 'x\[2\]'"),
        ("abc", {"outputs": ["z"]}, "no output 'z'"),
        ("abc", {"path": __file__}, "cannot be read as an ONNX model"),
    ],
)
def test_a_mismatch_is_refused(saved, names, keys, message):
    with pytest.raises(ha.HintError, match=message):
        explore(saved(RELU) | keys, names)


def test_a_fraction_is_never_cut_to_an_integer(saved):
    with pytest.raises(ha.HintError, match="'x' takes values of type int64"):
        explore(saved([node("Abs", ["x"], ["y"])], constants={}, dtype=np.int64))


def test_weights_in_another_file_are_part_of_the_model(saved, tmp_path):
    keys = saved(RELU, save_as_external_data=True, location="weights", size_threshold=0)
    assert [path.name for path in as_backend(keys).files()] == ["model.onnx", "weights"]
    check_backend(keys, [dict(zip("abc", x, strict=True)) for x in X[:2]])
    assert '"x[2]" = [0, 1]' in draft_study([keys["path"]], tmp_path / "study.toml")


def test_rounding_to_float32_is_no_interaction(saved):
    """Each unit reads one input, so the network is additive."""
    constants = {"w0": W["w0"] * np.eye(3)[:, np.arange(8) % 3], "b0": W["w1"][0], "w2": W["w2"][:, :1]}
    nodes = [
        node("Gemm", ["x", "w0", "b0"], ["z"]),
        node("Tanh", ["z"], ["a"]),
        node("MatMul", ["a", "w2"], ["y"]),
    ]
    assert confirmed(explore(saved(nodes, constants=constants))) == []
    constants["w0"][0, 1] = 1
    assert confirmed(explore(saved(nodes, constants=constants))) == [("a", "b")]


@pytest.mark.parametrize("rule", [epsilon_rule, gamma_rule])
@pytest.mark.parametrize("activation", ["Relu", "Tanh"])
def test_without_biases_relevances_sum_to_the_output(saved, rule, activation):
    keys = saved(
        [node(activation, n.input, n.output) if n.op_type == "Relu" else n for n in RELU], dtype=float
    )
    layers = as_backend(keys).network("abc", "y[1]").layers
    for x, output in zip(X, evaluate(keys)["y[1]"], strict=True):
        assert propagate(layers, x, 1, rule)[1].sum() == pytest.approx(output, rel=1e-6)


def test_for_relu_the_epsilon_rule_tends_to_gradient_times_input():
    relu = partial(np.maximum, 0)
    layers = [Layer(f, w, w[0] / 3) for f, w in zip([np.asarray, relu, relu], W.values(), strict=True)]

    def output(x):
        for before, weights, bias in layers:
            x = before(x) @ weights + bias
        return x[..., 0]

    expected = [(output(x + 1e-6 * np.eye(3)) - output(x - 1e-6 * np.eye(3))) / 2e-6 * x for x in X]

    def miss(rule):
        return np.abs([propagate(layers, x, 0, rule)[1] for x in X] - np.array(expected)).max()

    misses = [miss(partial(epsilon_rule, epsilon=epsilon)) for epsilon in (1e-2, 1e-5, 1e-10)]
    assert misses[0] > 100 * misses[1] > 1e4 * misses[2]
    assert misses[2] < 1e-6 and miss(gamma_rule) > 0.01


def test_the_gamma_rule_favours_what_agrees_with_the_unit():
    layers = [Layer(np.asarray, np.array([[3.0], [-1.0]]), np.zeros(1))]
    for sign in (1, -1):
        relevances = propagate(layers, np.full(2, sign), 0, gamma_rule)[1]
        assert relevances == pytest.approx(sign * 2 * np.array([3.75, -1]) / 2.75)


def test_scalings_normalisation_and_composite_activations_are_followed(saved):
    constants = W | {"w0": W["w0"].T, "b": W["w1"][0], "var": W["w1"][1] ** 2, "mean": X[0], "ten": 10}
    nodes = [
        node("Sub", ["x", "mean"], ["centred"]),
        node("Gemm", ["centred", "w0", "b"], ["raw"], transB=1, alpha=2.0),
        node("BatchNormalization", ["raw", "b", "b", "b", "var"], ["z"]),
        node("Sigmoid", ["z"], ["gate"]),
        node("Mul", ["z", "gate"], ["a"]),
        node("MatMul", ["a", "w2"], ["scaled"]),
        node("Sub", ["ten", "scaled"], ["y"]),
    ]
    keys = saved(nodes, constants=constants)
    network = as_backend(keys).network("abc", "y[0]")
    values = [propagate(network.layers, x, 0, epsilon_rule)[0] for x in X]
    assert values == pytest.approx(evaluate(keys)["y[0]"], rel=1e-4) and not network.squashed


@pytest.mark.parametrize(
    ("last", "reason"),
    [
        (node("Add", ["a0", "a1"], ["more"]), "two paths meet"),
        (node("LpNormalization", ["a1"], ["more"]), "LpNorm"),
    ],
)
def test_other_networks_say_why_not(saved, last, reason):
    keys = saved([*RELU[:-1], last, node("MatMul", ["more", "w2"], ["y"])])
    with pytest.raises(NotDenseError, match=reason):
        as_backend(keys).network("abc", "y[0]")


@pytest.fixture(scope="module")
def data():
    table = pd.DataFrame(np.random.default_rng(1).uniform(-1, 1, (60, 3)), columns=list("cab"))
    return table, 3 * table.a * table.c + table.b


def test_an_estimator_is_filled_by_its_feature_names(data):
    model = make_pipeline(PolynomialFeatures(), LinearRegression()).fit(*data)
    report = explore(model)
    assert confirmed(report) == [("a", "c")] and report.ranking()[0].global_score == pytest.approx(
        12, rel=0.01
    )
    explanation = ha.explain(report, "a", "c", model=model, budget=0)
    assert explanation.left_out["relevances"] == "a LinearRegression is not a network of dense layers"
    with pytest.raises(ha.HintError, match="no feature 'd'"):
        explore(model, "abd")
    with pytest.raises(ha.HintError, match="not fitted"):
        explore(LinearRegression())


def test_explain_gives_an_mlps_relevances_at_the_peak(data):
    mlp = MLPRegressor(hidden_layer_sizes=[8], activation="tanh", solver="lbfgs", max_iter=60, random_state=0)
    model = TransformedTargetRegressor(make_pipeline(StandardScaler(), mlp), transformer=StandardScaler())
    model.fit(*data)
    explanation = ha.explain(explore(model), "a", "c", model=model, budget=0)
    found = explanation.relevances
    assert found.point == explanation.peak.point and found.value == pytest.approx(explanation.peak.outputs[0])
    assert set(found.epsilon) == set(found.gamma) == set("abc")
    assert "Relevances by the ε rule" in explanation.text


def test_a_classifier_gives_probabilities_and_the_relevances_of_their_logits(data):
    model = MLPClassifier([4], solver="lbfgs", max_iter=5, random_state=0).fit(
        data[0].to_numpy(), data[1] > 0
    )
    outputs, network = evaluate(model), as_backend(model).network("abc", "P(False)")
    assert list(outputs) == list(network.outputs) == ["P(False)", "P(True)"] and network.squashed
    logit = propagate(network.layers, X[0], 0, gamma_rule)[0]
    assert 1 / (1 + np.exp(-logit)) == pytest.approx(outputs["P(False)"][0])


@pytest.mark.slow
def test_the_service_runs_a_network_and_gives_its_relevances(saved, tmp_path):
    keys = saved(RELU)
    with Server(tmp_path) as server, ha.Client(server.url, server.token) as client:
        client.attach("network", keys)
        client.create("study", "network", dict.fromkeys("abc", (-1, 1)), budget=150)
        client.wait("study")
        pair = next(entry.pair for entry in client.rankings("study").interactions if entry.peak)
        found = client.explain("study", *pair, budget=20).relevances
    assert sum(found.gamma.values()) == pytest.approx(relu_network(np.array([*found.point.values()]))[0])


@pytest.mark.slow
def test_the_learned_energy_surface_has_its_formulas_couplings(example):
    folder = example("energy")
    subprocess.run([sys.executable, folder / "train.py"], check=True)
    file = read_study(folder / "study.toml")
    report = ha.explore(file.backend, file.study.parameters, budget=500, workers=1, progress=False)
    leading = {entry.pair for entry in report.ranking(by="global")[:3]}
    assert leading == {("r_oh1", "angle1"), ("r_oh2", "angle2"), ("r_oo", "dihedral")}
    explanation = ha.explain(report, "r_oo", "dihedral", model=folder / "study.toml", budget=0)
    assert explanation.relevances.value == pytest.approx(explanation.peak.outputs[0], abs=1e-5)
