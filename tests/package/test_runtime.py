import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import eigenwhite as ew
import pytest
import threadpoolctl
from support import correlated, peak_bytes, run_python

TESTS = Path(__file__).parents[1]


@pytest.mark.parametrize("isa", ew.build_info()["available_isas"])
def test_every_instruction_set(isa):
    assert run_python("print(ew.build_info()['isa'])", EIGENWHITE_ISA=isa) == isa
    if isa != ew.build_info()["isa"]:
        command = [sys.executable, "-m", "pytest", "-qx", "-p", "no:cacheprovider"]
        environment = {**os.environ, "EIGENWHITE_ISA": isa}
        done = subprocess.run([*command, TESTS / "kernels"], env=environment, capture_output=True)
        assert done.returncode == 0, done.stdout.decode()


def test_an_unknown_instruction_set_is_refused():
    with pytest.raises(AssertionError, match="EIGENWHITE_ISA='mmx' is not available"):
        run_python("", EIGENWHITE_ISA="mmx")


def test_import_is_light():
    loaded = run_python("""
        import sys
        ew.Whitener().fit_transform(np.random.default_rng(0).random((50, 3)))
        print(*{name.partition(".")[0] for name in sys.modules})
    """).split()
    assert not {"scipy", "sklearn", "tqdm", "pandas", "PIL", "torch", "matplotlib"} & set(loaded)


def test_what_governs_the_threads():
    default = ew.get_num_threads()
    with threadpoolctl.threadpool_limits(1):
        assert ew.get_num_threads() == 1
    assert ew.get_num_threads() == default
    assert run_python("print(ew.get_num_threads())", OMP_NUM_THREADS="5") == "5"
    with pytest.raises(ValueError, match="count"):
        ew.set_num_threads(0)


@pytest.mark.skipif(sys.platform != "linux", reason="needs sched_setaffinity")
def test_affinity_governs_the_threads():
    code = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); "
    assert run_python(code + "print(ew.get_num_threads())", OMP_NUM_THREADS="") == "1"


def test_fit_after_fork():
    status = run_python("""
        import os
        ew.set_num_threads(3)
        X = np.random.default_rng(0).random((20_000, 200))
        expected = ew.Whitener().fit_transform(X)
        if os.fork() == 0:
            os._exit(0 if (ew.Whitener().fit_transform(X) == expected).all() else 1)
        print(os.wait()[1])
    """)
    assert status == "0"


def test_eight_threads_at_once(rng):
    X = correlated(rng, 10_000, 180, "f4")
    model = ew.Whitener().fit(X)
    expected = model.transform(X)
    jobs = [model.transform, lambda X: ew.Whitener().fit_transform(X)] * 8
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(lambda job: (job(X) == expected).all(), jobs))


def test_threaded_fits_give_blas_its_threads_back():
    counts = run_python("""
        import threadpoolctl, scipy.linalg
        from concurrent.futures import ThreadPoolExecutor
        from eigenwhite._engine import blas_threads
        def counts():
            pools = threadpoolctl.ThreadpoolController().select(user_api="blas").info()
            return {pool["num_threads"] for pool in pools}
        before, first, second = counts(), blas_threads.limit(0), blas_threads.limit(0)
        with ThreadPoolExecutor(1) as pool:
            first.__enter__()
            pool.submit(second.__enter__).result()
            first.__exit__(None, None, None)
            assert counts() <= {1}
            pool.submit(second.__exit__, None, None, None).result()
        print(counts() == before)
    """)
    assert counts == "True"


@pytest.mark.parametrize("rows", [1000, 10**11])
def test_exit_while_a_daemon_thread_is_in_a_kernel(rows):
    output = run_python(f"""
        import threading, time
        X = np.broadcast_to(np.random.default_rng(0).random(100), ({rows}, 100))
        def loop():
            while True:
                ew.kernels.covariance(X)
        class Slow:
            def __del__(self, sleep=time.sleep):
                sleep(0.3)
        import sys
        sys.keeps_exit_waiting = Slow()
        threading.Thread(target=loop, daemon=True).start()
        time.sleep(0.2)
        print("done")
    """)
    assert output == "done"


def test_ctrl_c_stops_a_kernel_and_keeps_the_model():
    # Left alone, this fit would take days.
    output = run_python("""
        import signal, threading, os
        row = np.random.default_rng(0).random(400)
        model = ew.PCA().fit(np.eye(3))
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            model.fit(np.broadcast_to(row, (10**11, 400)))
        except KeyboardInterrupt:
            print(model.n_features_in_)
    """)
    assert output == "3"


@pytest.mark.parametrize("dtype", ["u1", "f4", "i8"])
def test_input_is_not_copied(rng, dtype):
    X = rng.integers(0, 200, (400_000, 50)).astype(dtype, order="F")[:, 1:]
    model = ew.Whitener()
    assert peak_bytes(lambda: model.fit(X)) < 1e6
    result_bytes = model.transform(X).nbytes
    assert peak_bytes(lambda: model.transform(X)) < result_bytes + 1e6
