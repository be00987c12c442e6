import gzip

import numpy as np
import pytest
from helpers import Project, create_plan, require_data_file

from denn.core import records


@pytest.mark.slow
def test_fashion_mnist_goes_from_raw_files_to_a_record(tmp_path, project_directory):
    copies = [
        path for path in require_data_file("train-images-idx3-ubyte.gz") if "fashion" in str(path)
    ]
    if not copies:
        pytest.skip("needs Fashion-MNIST in a directory named by DENN_DATA")
    raw_path = copies[0]
    project = Project(
        tmp_path, {"images": {"epochs": 1}, "data": {"folders": [str(raw_path.parent)]}}
    )
    run = create_plan(project.settings).list_runs("figA6")[0]
    assert project.build(run.record_path) == {"download": 1, "preprocess": 1, "train": 1}
    record = records.read_record(project / run.record_path)
    assert record["data"]["rows"] == {"train": 55_000, "val": 5000, "test": 10_000}
    assert record["result"]["test_accuracy"] > 0.8
    image = np.frombuffer(gzip.decompress(raw_path.read_bytes()), np.uint8, 784, offset=16)
    validation = np.load(project / run.data.directory / "val_x.npy")
    np.testing.assert_allclose(validation[0], (image - image.mean()) / image.std(), atol=1e-5)
