import pytest

from codesign.errors import CodesignError
from codesign.validation.measurements import read_measurements


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "m.csv").write_text(text, encoding="utf-8")
        return read_measurements(tmp_path / "m.csv")

    return read


@pytest.mark.parametrize(
    "text",
    [
        "workload,dims,cycles\nmatmul,m=16 n=8,3000\nresnet18,,5e6\n",
        'workload,dims,cycles\nmatmul,m=16 n=8,"3,000"\nresnet18,,"5,000,000"\nTotal,,"5,003,000"\n',
        "Measured on the FPGA\n\nCycles;Note;WORKLOAD;Dims\n3 000;fast, warm;matmul;m = 16, n = 8\n5000000;;resnet18\n",
        'workload,dims,cycles,\nmatmul,"m=16,n=8","3000.0",# ok\nworkload,dims,cycles\nresnet18,,5000000,\n',
    ],
)
def test_saved_forms_read_alike(read, text):
    rows = [(row.workload, row.dims, row.cycles) for row in read(text)]
    assert rows == [("matmul", (("m", 16), ("n", 8)), 3000), ("resnet18", (), 5_000_000)]


def test_a_model_is_found_beside_the_table(read, tmp_path):
    (tmp_path / "net.onnx").touch()
    (tmp_path / "conv").mkdir()
    models = [row.model for row in read("workload,cycles\nnet.onnx,5\nconv,6\n")]
    assert models == [str(tmp_path / "net.onnx"), "conv"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the table is empty"),
        ("workload,dims,time\nmatmul,m=1,5\n", ":1: no column is named 'cycles'"),
        ("workload,dims,cycles,Cycles\nmatmul,m=1,5,6\n", ":1: two columns"),
        ("workload,dims,cycles\n", ":1: no measurement"),
        ("workload,shape,cycles\nmatmul,m=1,5\n", ":2: has dimensions, but no column"),
        ("workload,dims,cycles\nmatmul,m=1,304,571\n", ":2: has 4 cells"),
        ("workload,dims,cycles,note\nmatmul,m=1,304,571,x\n", ":2: has 5 cells"),
        ("workload;dims;cycles\nmatmul;m=1;304.571\n", ":2: cycles: .* ambiguous"),
        ("workload,dims,cycles\nmatmul,m=1\n", r":2: cycles \(column 3\) is missing"),
        ("workload,dims,cycles\nmatmul,m=1,0\n", ":2: cycles: 0 is out of range"),
        ("workload,dims,cycles\nmatmul,m=1,nan\n", ":2: cycles: 'nan' is not a number"),
        ("workload,dims,cycles\nmatmul,16x16,5\n", ":2: dims: '16x16' is not NAME=SIZE"),
        ("workload,dims,cycles\nmatmul,m=1 m=2,5\n", ":2: dims: 'm' is given twice"),
        ("workload,dims,cycles\nmatmul,m=1.5,5\n", ":2: dims: 'm': .* not a whole number"),
    ],
)
def test_a_bad_table_names_its_line(read, text, message):
    with pytest.raises(CodesignError, match=message):
        read(text)
