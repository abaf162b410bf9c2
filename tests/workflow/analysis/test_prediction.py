import random
from dataclasses import replace
from itertools import permutations
from math import prod

import numpy as np
import pytest
from benchbook.workflow.analysis import regression
from benchbook.workflow.analysis.prediction import _by_one_ratio, predict
from benchbook.workflow.analysis.setups import setups
from benchbook.workflow.records.work import work_of
from logs import SAMPLES, gbench, invoke, needs_samples, read, write
from running import stored


def table(times, engine="lib"):
    rows = [
        f"{name},{engine},gemm,{size},64,64,{time}"
        for name, each in times.items()
        for size, time in each.items()
    ]
    return "\n".join(["platform,engine,op,m,n,k,time_s", *rows])


def scaled(factor, sizes):
    return {size: factor * size * 1e-6 for size in sizes}


def outcomes(machines, known, seeds):
    """The median errors of the prediction and of one ratio, and how often an interval held the truth."""
    found = []
    for seed in seeds:
        for proxy, target in permutations(machines, 2):
            kept = random.Random(f"{seed}{proxy.label}{target.label}").sample(list(target.times), known)
            prediction = predict(proxy, replace(target, times={work: target.times[work] for work in kept}))
            for each in prediction.estimates:
                truth = target.times[work_of(each.proxy.record), each.proxy.name].seconds
                guesses = each.predicted_s, prediction.ratio * each.proxy.seconds
                found.append(
                    [*(abs(guess / truth - 1) for guess in guesses), each.low_s <= truth <= each.high_s]
                )
    ours, plain, covered = np.array(found).T
    return np.median(ours), np.median(plain), covered.mean()


@needs_samples
def test_real_gemm_times_on_splits_that_no_tuning_saw():
    ours, plain, covered = outcomes(setups(read(SAMPLES / "deepbench-gemm.csv").records), 40, [7001, 7002])
    assert ours <= 0.115 < plain and 0.85 <= covered <= 0.95


def test_convolutions_on_machines_with_other_limits():
    generator, rows = random.Random(0), ["platform,op,n,c,h,w,k,r,s,pass,time_s"]
    for _ in range(60):
        n, c, k, h = (2 ** generator.randint(1, 7) + 6 for _ in range(4))
        r = generator.choice([1, 3, 5])
        flops, moved = 2 * prod([n, c, k, h, h, r, r]), 4 * n * (c + k) * h * h
        for name, passes in (("fw", 1), ("bw", 2.2)):
            small = passes * max(flops / 2e12, moved / 2e11) + 5e-6
            large = passes * max(flops / (3e13 if r == 3 else 1e13), moved / 4e11) + 2e-5
            for machine, time in (("small", small), ("large", large)):
                rows.append(
                    f"{machine},conv,{n},{c},{h},{h},{k},{r},{r},{name},{time * generator.gauss(1, 0.03)}"
                )
    ours, plain, covered = outcomes(setups(read("\n".join(rows)).records), 40, range(4))
    assert ours < plain / 3 and 0.85 <= covered <= 0.95


def made_up_pair(slowness):
    """A proxy, and a target that takes `slowness(m, generator)` times as long, on 150 random products."""
    generator, rows = random.Random(0), ["platform,op,m,n,k,time_s"]
    for _ in range(150):
        m, n, k = (round(2 ** generator.uniform(4, 12)) for _ in range(3))
        time = 2 * m * n * k / 1e12 + 5e-6
        rows += [f"A,gemm,{m},{n},{k},{time}", f"B,gemm,{m},{n},{k},{time * slowness(m, generator)}"]
    return setups(read("\n".join(rows)).records)


def intervals(proxy, target, known, splits):
    """Returns each estimate's m, whether its interval held, and the interval's top over its bottom."""
    found = []
    for seed in range(splits):
        kept = random.Random(seed).sample(
            sorted(target.times, key=lambda work: target.times[work].title), known
        )
        for each in predict(
            proxy, replace(target, times={work: target.times[work] for work in kept})
        ).estimates:
            record = each.proxy.record
            held = each.low_s <= target.times[work_of(record), "fw"].seconds <= each.high_s
            found.append((record.cell.problem.m, held, each.high_s / each.low_s))
    return np.array(found).T


def test_intervals_allow_for_slow_kernels_that_a_few_shared_shapes_may_miss():
    def slowness(m, generator):
        return generator.lognormvariate(0, 0.1) * (generator.uniform(1.3, 2.5) if m % 4 == 0 else 1)

    _, held, _ = intervals(*made_up_pair(slowness), known=5, splits=100)
    assert 0.9 <= held.mean() <= 0.96


def test_intervals_are_wide_only_where_the_target_is_erratic():
    pair = made_up_pair(lambda m, generator: generator.lognormvariate(0, 0.6 if m < 100 else 0.05))
    m, held, widths = intervals(*pair, known=60, splits=8)
    assert held[m < 100].mean() >= 0.8 and held.mean() >= 0.88
    assert np.median(widths[m > 400]) < np.median(widths[m < 100]) / 1.5


@pytest.mark.parametrize(("known", "widest"), [(5, 1.4), (40, 1.13)])
def test_like_machines_keep_narrow_intervals(known, widest):
    _, held, widths = intervals(
        *made_up_pair(lambda _, generator: generator.gauss(2, 0.04)), known, splits=10
    )
    assert held.mean() >= 0.88 and np.median(widths) < widest


def test_identical_times_give_a_finite_interval():
    _, held, widths = intervals(*made_up_pair(lambda *_: 1), known=5, splits=1)
    assert held.all() and (widths < 1.2).all()


def test_leaving_a_point_out_is_the_same_as_fitting_without_it():
    generator = np.random.default_rng(0)
    x = generator.normal(size=(12, 3))
    y = np.sin(x[:, 0]) + generator.normal(0, 0.1, 12)
    kernels = regression._Kernels.draw(3)
    errors, sizes = regression._Posterior(kernels, x, y).left_out()
    mean, size = regression._Posterior(kernels, x[1:], y[1:]).at(x[:1])
    assert (errors[0], sizes[0]) == pytest.approx((mean[0] - y[0], size[0]))
    for count in (5, 6):
        direct = [np.median(np.delete(y[:count], at)) - y[at] for at in range(count)]
        assert sorted(_by_one_ratio(y[:count])) == pytest.approx(sorted(direct))


def test_many_shared_points(monkeypatch):
    monkeypatch.setattr(regression, "MOST_POINTS", 150)
    x = np.linspace(-2, 2, 200)[:, None]
    assert regression.fit(x, np.sin(x[:, 0]), x[::7] * 0.9).centre == pytest.approx(
        np.sin(x[::7, 0] * 0.9), abs=0.02
    )


def test_estimates_are_given_with_intervals_and_never_stored():
    known = [100, 200, 400, 800, 1600]
    invoke(
        "import", write(table({"Fast One": scaled(1, [*known, 300, 90000]), "Slow": scaled(3, [*known, 7])}))
    )
    before = stored()
    done = invoke("predict", "--proxy", "fastone", "--target", "SLOW", "--json")
    inside, outside = sorted(done.json, key=lambda each: each["proxy_s"])
    assert (inside["workload"], inside["pass"], inside["warnings"]) == ("gemm-m300-n64-k64", "fw", [])
    assert 0.8 * 9e-4 < inside["low_s"] < inside["predicted_s"] == pytest.approx(9e-4)
    assert inside["predicted_s"] < inside["high_s"] and inside["cv_error"] == pytest.approx(0, abs=1e-6)
    assert "outside the range seen: m is 90,000, and was 100 to 1,600" in outside["warnings"]
    assert outside["high_s"] / outside["low_s"] > inside["high_s"] / inside["low_s"]
    text = invoke("predict", "--proxy", "fast", "--target", "slow").out
    assert all(words in text for words in ("900 µs", "Cross-validated", "unchecked", "1 of 2 estimates"))
    assert stored() == before


def test_fewer_than_five_shared_measurements_are_refused():
    invoke(
        "import",
        write(table({"A": scaled(1, range(1, 9)), "B": scaled(2, range(1, 5))}) + "\nB,lib,gemm,5,64,64,0"),
    )
    assert "share 4 measurements" in invoke("predict", "--proxy", "A", "--target", "B", status=2).err
    assert "the choices are A, B" in invoke("predict", "--proxy", "A", "--target", "Zed", status=2).err
    assert "are both A" in invoke("predict", "--proxy", "A", "--target", "a", status=2).err


def test_two_engines_on_one_machine_are_never_mixed():
    for engine, factor in (("one", 2), ("two", 5)):
        invoke(
            "import",
            write(table({"A": scaled(factor, range(1, 7)), "B": scaled(factor**2, range(1, 6))}, engine)),
        )
    assert "'B / two'" in invoke("predict", "--proxy", "A", "--target", "B", status=2).err
    for names, expected in [
        (["A", "--target", "B", "--engine", "two"], 25),
        (["A / two", "--target", "B / one"], 4),
    ]:
        (estimate,) = invoke("predict", "--json", "--proxy", *names).json
        assert estimate["predicted_s"] == pytest.approx(6e-6 * expected)


def test_workloads_without_a_shape_and_of_a_new_kind():
    for machine, factor, count in (("A", 1, 7), ("B", 4, 6)):
        entries = [{"name": f"f{at}", "real_time": factor * 2**at, "time_unit": "ms"} for at in range(count)]
        invoke("import", write(gbench(*entries)), "--machine", machine)
    (estimate,) = invoke("predict", "--proxy", "A", "--target", "B", "--json").json
    assert estimate["predicted_s"] == pytest.approx(0.256)

    invoke("import", write(table({"C": scaled(1, range(1, 6)), "D": scaled(2, range(1, 6))})))
    invoke("import", write("platform,engine,op,shape,axis,time_us\nC,lib,reduce,9,0,3"))
    (estimate,) = invoke("predict", "--proxy", "C", "--target", "D", "--json").json
    assert any("no shared measurement has the operator reduce" in each for each in estimate["warnings"])
