from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.random_events import random_events
from hh_analysis.models.errors import ModelError
from hh_analysis.models.folds import split
from hh_analysis.models.mpnn.fitting import draw, learning_rates
from hh_analysis.models.mpnn.learner import cross_entropy, focused
from hh_analysis.models.scoring import score
from hh_analysis.models.settings import NetworkSettings
from hh_analysis.models.training import train
from hh_analysis.models.training_set import collect
from hh_analysis.processors.result import Graphs
from hh_analysis.workflow.execution.executors import Executor

PAPER = NetworkSettings()


def weights_of(ensemble):
    return np.concatenate([array.ravel() for fitted in ensemble for array in fitted.values()])


def same_folds(first, second):
    pairs = zip(first.fits, second.fits, strict=True)
    return [np.array_equal(weights_of(a), weights_of(b)) for a, b in pairs]


def test_the_precision_that_pyhf_sets_for_torch_changes_no_score(selection, brief, request):
    def scores():
        found = score(selection, train(selection, brief, device="cpu"), device="cpu")
        return found.datasets[0].variations["nominal"].score.tolist()

    usual = scores()
    request.addfinalizer(lambda: torch.set_default_dtype(torch.float32))
    torch.set_default_dtype(torch.float64)
    assert scores() == usual
    assert torch.get_default_dtype() == torch.float64


def held_out_auc(selection, settings, device):
    scores = score(selection, train(selection, settings, device=device.type), device=device.type)
    signal, background = (dataset.variations["nominal"].score for dataset in scores.datasets)
    return (signal[:, None] > background).mean()


@pytest.mark.parametrize("preset", ["paper", "extended"])
def test_true_labels_are_learnt_and_shuffled_ones_are_not(preset, select, selection, brief, device):
    settings = replace(
        PAPER if preset == "paper" else brief,
        folds=2, ensemble=1, batch_size=32, max_epochs=4, min_epoch_batches=20, learning_rate=0.005,
    )  # fmt: skip
    assert held_out_auc(selection, settings, device) > 0.8

    hard, soft = random_events(300, seed=3, mean_pt=0.2), random_events(300, seed=4)
    first, second = np.split(np.random.default_rng(0).permutation(300), 2)
    shuffled = select(
        hh=("signal", [hard.take(first), soft.take(first)]),
        tt=("background", [hard.take(second), soft.take(second)]),
    )
    assert held_out_auc(shuffled, settings, device) == pytest.approx(0.5, abs=0.07)


def test_a_fold_is_blind_to_the_events_that_it_scores(select, signal, background, brief, model):
    def with_fold_2_changed(events):
        other = random_events(300, seed=9, mean_pt=0.5).graphs
        rows = np.arange(300) + 300 * (events.identity % 5 == 2)
        return replace(events, graphs=Graphs.concatenate([events.graphs, other]).take(rows))

    changed = select(
        hh=("signal", [with_fold_2_changed(signal)]),
        tt=("background", [with_fold_2_changed(background)]),
    )
    retrained = train(changed, brief, device="cpu")
    assert same_folds(model, retrained) == [False, False, True, False, False]
    curves = [[c for c in m.record.curves if c.fold == 2] for m in (model, retrained)]
    assert curves[0] == curves[1]


@given(st.lists(st.integers(0, 2**64 - 1), min_size=1, max_size=60), st.integers(0, 4))
def test_copies_stay_on_one_side_of_every_split(identities, fold):
    identity = np.array(identities * 2, np.uint64)
    fitted, validation = split(identity, identity % 3 == 0, fold, 1, PAPER)
    fitted, validation = set(identity[fitted].tolist()), set(identity[validation].tolist())
    assert not fitted & validation
    assert fitted | validation == {number for number in identities if number % 5 != fold}


@pytest.mark.slow
def test_order_chunks_workers_data_and_other_couplings_change_nothing(
    select, signal, background, brief, model
):
    parts = np.split(np.random.default_rng(0).permutation(300), [0, 70, 200])
    rearranged = select(
        data=("data", [random_events(50, seed=5)]),
        tt=("background", [background.take(rows) for rows in parts]),
        hh_20=("signal", [random_events(50, seed=6)], 20.0),
        hh=("signal", [signal.take(rows) for rows in parts]),
    )
    calls = []
    with Executor(workers=2) as pool:
        again = train(
            rearranged, brief, device="cpu", map_jobs=pool.map, progress=lambda *c: calls.append(c)
        )
    assert all(same_folds(model, again))
    assert again.record == model.record
    assert calls == [(done, 10) for done in range(11)]


def test_the_seed_matters_and_global_state_does_not_change(selection, brief, model):
    state = torch.get_rng_state()
    assert not any(same_folds(model, train(selection, replace(brief, seed=1), device="cpu")))
    assert torch.equal(state, torch.get_rng_state())


def test_early_stopping_keeps_the_best_epoch(select):
    noise = select(
        hh=("signal", [random_events(30, seed=7)]), tt=("background", [random_events(30, seed=8)])
    )
    settings = NetworkSettings(folds=2, patience=2, min_epoch_batches=5, learning_rate=0.01)
    stopped = train(noise, settings, device="cpu")
    curve = stopped.record.curves[0]
    assert curve.best_epoch == 1 + np.argmin(curve.validation) == len(curve.training) - 2
    cut_short = train(noise, replace(settings, max_epochs=curve.best_epoch), device="cpu")
    assert same_folds(stopped, cut_short)[0]


def test_the_record_holds_the_held_out_scores(selection, model):
    events = score(selection, model, device="cpu").datasets[1].variations["nominal"]
    shares, edges = events.weight / events.weight.sum(), model.record.score_edges
    per_hard_event = np.array(
        [
            np.histogram(events.score[copies], edges, weights=shares[copies])[0]
            for copies in np.arange(300).reshape(150, 2)
        ]
    )
    histogram = model.record.background_held_out
    np.testing.assert_allclose(histogram.values, per_hard_event.sum(axis=0), atol=1e-6)
    np.testing.assert_allclose(histogram.variances, (per_hard_event**2).sum(axis=0), atol=1e-8)
    assert model.record.background_trained != histogram


@pytest.mark.parametrize(
    ("emphasis", "shares"), [({}, [0.5, 0.45, 0.05]), ({"tw": 27, "hh": 2}, [0.5, 0.125, 0.375])]
)
def test_classes_weigh_the_same_and_backgrounds_by_cross_section(
    select, signal, background, brief, emphasis, shares
):
    rare = replace(random_events(100, seed=3), weight=np.full(100, background.weight.sum() / 900))
    sample = collect(
        select(hh=("signal", [signal]), tw=("background", [rare]), tt=("background", [background])),
        replace(brief, weight_power=1, emphasis=emphasis),
    )
    assert sample.background_classes == ("tt", "tw")
    totals = np.bincount(sample.label, sample.balanced_weights())
    np.testing.assert_allclose(totals, shares, rtol=1e-6)


def test_the_weight_power_evens_out_both_classes_and_keeps_signs(select, signal, background):
    weight = np.tile([16.0, 4.0, -1.0], 100)
    sample = collect(
        select(
            hh=("signal", [replace(signal, weight=weight)]),
            tt=("background", [replace(background, weight=weight)]),
        ),
        replace(PAPER, weight_power=0.5),
    )
    evened = sample.balanced_weights()
    for in_class in (sample.is_signal, ~sample.is_signal):
        np.testing.assert_allclose(np.unique(evened[in_class]), [-0.001, 0.002, 0.004], rtol=1e-6)


def test_the_kappa_mixture_gives_each_value_its_share(select, signal, background, selection):
    terms = np.random.default_rng(0).random((300, 3))
    made_at_20 = random_events(40, seed=3)
    settings = NetworkSettings(kappa_mixture=(1, 1, 5, 20))
    sample = collect(
        select(
            hh=("signal", [replace(signal, kappa_terms=terms)]),
            hh_20=("signal", [made_at_20], 20.0),
            tt=("background", [background]),
        ),
        settings,
    )
    sm, at_5, at_20 = signal.weight, signal.weight * (terms @ [1, 5, 25]), made_at_20.weight
    expected = np.append(2 * sm / sm.sum() + at_5 / at_5.sum(), at_20 / at_20.sum())
    order = np.argsort(np.append(signal.identity, made_at_20.identity))
    np.testing.assert_allclose(sample.weight[sample.is_signal], expected[order], rtol=1e-6)
    with pytest.raises(ModelError, match="'hh' has no κλ weights"):
        collect(selection, settings)


@given(power=st.floats(0, 1))
def test_draws_reproduce_signed_weights(power):
    weight = np.array([0.001, 0.499, 0.55, -0.06, 0.01])
    is_signal = np.arange(5) < 2
    drawn, factors = draw(weight, is_signal, 100_000, power, np.random.default_rng(0))
    np.testing.assert_allclose(np.bincount(drawn, factors) / 100_000, weight, rtol=0.02)
    assert is_signal[drawn].mean() == pytest.approx(0.5, abs=1e-4)


@given(focus=st.floats(0, 1), truth=st.floats(-6, 6))
def test_a_focus_weighs_by_the_odds_and_keeps_the_true_probability_best(focus, truth):
    logits = torch.tensor([truth, np.log(0.25), np.log(0.75)], requires_grad=True)
    answers = logits.log_softmax(dim=0).expand(3, 3)
    shares = answers[0].detach().exp()
    weight = focused(answers, shares, focus)
    np.testing.assert_allclose(weight / shares, np.exp(np.clip(truth, -3, 4)) ** focus, rtol=1e-5)
    cross_entropy(answers, torch.arange(3), weight).backward()
    np.testing.assert_allclose(logits.grad, 0, atol=1e-5)


def test_a_focus_reaches_the_training(selection, brief, model):
    trained = train(selection, replace(brief, focus=0.7), device="cpu")
    assert not any(same_folds(model, trained))


def test_learning_rates():
    assert set(learning_rates(PAPER, 10).flat) == {1e-3}
    rates = learning_rates(NetworkSettings(schedule="cosine", max_epochs=30), 10)
    assert (rates.shape, np.argmax(rates)) == ((30, 10), 9)
    assert rates[-1, -1] < 1e-6


def test_samples_that_cannot_train_are_refused(select, signal, background):
    def attempt(*chunks):
        train(select(hh=("signal", [signal]), tt=("background", chunks)), PAPER, device="cpu")

    with pytest.raises(ModelError, match=r"300 signal and 9 background.*--model bundled"):
        attempt(background.take(np.arange(18)))
    with pytest.raises(ModelError, match="300 signal and 0 background"):
        attempt()
    with pytest.raises(ModelError, match="background events, whose weights sum to -"):
        attempt(replace(background, weight=-background.weight))


def test_a_missing_device_is_refused(selection, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(ModelError, match="no CUDA device"):
        train(selection, PAPER, device="cuda")
    with pytest.raises(ModelError, match="auto, cpu or cuda"):
        train(selection, PAPER, device="gpu")


@pytest.mark.parametrize(
    "change",
    [
        {"folds": 1},
        {"width": 2.5},
        {"seed": -1},
        {"dropout": 1},
        {"input_noise": -0.1},
        {"weight_power": 0},
        {"focus": 1.5},
        {"learning_rate": float("nan")},
        {"schedule": "linear"},
        {"kappa_mixture": ()},
    ],
)
def test_bad_settings_are_refused(change):
    with pytest.raises(ValueError, match=next(iter(change))):
        NetworkSettings(**change)


def test_without_early_stopping_the_last_epoch_is_taken():
    losses = [0.5, 0.2, 0.2, 0.4]
    assert NetworkSettings().epoch_taken(losses) == 2
    assert NetworkSettings(early_stopping=False).epoch_taken(losses) == 4
