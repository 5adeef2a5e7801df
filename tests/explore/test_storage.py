"""A storage that the user names."""

import optuna
import pytest

from codesign.errors import CodesignError
from tests.explore.toy import SMALL, Toy, calls, toy_sweep


@pytest.fixture
def storage():
    return optuna.storages.InMemoryStorage()


def test_a_url_gets_every_trial_and_a_new_folder_resumes_from_it(tmp_path):
    url, toy = f"sqlite:///{tmp_path}/study.db", Toy(calls=str(tmp_path / "calls"))
    toy_sweep(tmp_path / "first", {"trials": 5}, storage=url)
    study = toy_sweep(tmp_path / "second", toy=toy, storage=url)
    assert study.trials.equals(toy_sweep(tmp_path / "plain").trials)
    old_on_front = (study.pareto.trial < 5).sum()  # simulated again for their layers
    assert len(calls(toy.calls)) == 7 + old_on_front
    stored = optuna.load_study(study_name="toy", storage=url)
    assert [trial.values for trial in stored.trials] == study.trials[["area_mm2", "throughput_per_s"]].values.tolist()


def test_a_changed_space_starts_a_second_study_and_deletes_nothing(tmp_path, storage):
    for dataflows in (["ws"], ["ws", "os"], ["ws", "os"]):
        toy_sweep(tmp_path, {"space": SMALL | {"matrix.dataflow": dataflows}}, storage=storage)
    summaries = optuna.get_all_study_summaries(storage)
    assert {each.study_name: each.n_trials for each in summaries} == {"toy": 12, "toy (2)": 24}


def test_a_storage_with_other_results_is_refused(tmp_path, storage):
    toy_sweep(tmp_path / "first", storage=storage)
    with pytest.raises(CodesignError, match=r"cores changed from 1 to 2\n.*another name"):
        toy_sweep(tmp_path / "second", {"arch": {"cores": 2}}, storage=storage)


def test_somebody_elses_study_is_left_alone(tmp_path, storage):
    optuna.create_study(storage=storage, study_name="toy").optimize(lambda trial: 1.0, n_trials=1)
    with pytest.raises(CodesignError, match="codesign did not write"):
        toy_sweep(tmp_path, storage=storage)


@pytest.mark.parametrize("url", ["study.db", "nosuchdb://me:secret@127.0.0.1/x", "sqlite:///{}/no/such/folder.db"])
def test_a_bad_url_gets_a_message_without_the_password(tmp_path, url):
    with pytest.raises(CodesignError, match="Cannot use the storage") as caught:
        toy_sweep(tmp_path, storage=url.format(tmp_path))
    assert "secret" not in str(caught.value)
