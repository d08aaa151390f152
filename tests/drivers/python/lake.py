"""Fills lakes for tests/lake, in the current folder. Each command is a function here."""

import datetime
import decimal
import json
import pathlib
import sys
import urllib.request
import uuid


def duckdb() -> None:
    """Runs the SQL on the standard input."""
    import duckdb

    duckdb.connect(config={"autoinstall_known_extensions": False}).execute(sys.stdin.read())


def trino(url: str) -> None:
    """Runs the statements on the standard input, and prints the last one's rows."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    opener.addheaders = [("X-Trino-User", "test")]
    rows = []
    for statement in filter(str.strip, sys.stdin.read().split(";")):
        rows, page = [], json.load(opener.open(f"{url}/v1/statement", statement.encode()))
        while "nextUri" in page:
            page = json.load(opener.open(page["nextUri"]))
            rows += page.get("data", [])
        assert "error" not in page, f"{statement}: {page['error']['message']}"
    print(json.dumps(rows))


def upload(endpoint: str, secret: str, bucket: str) -> None:
    """Copies every file to a bucket."""
    from pyarrow.fs import S3FileSystem

    s3 = S3FileSystem(
        access_key="lake",
        secret_key=secret,
        region="us-east-1",
        endpoint_override=endpoint,
        allow_bucket_creation=True,
    )
    s3.create_dir(bucket)
    for path in filter(pathlib.Path.is_file, pathlib.Path().rglob("*")):
        with s3.open_output_stream(f"{bucket}/{path}", compression=None) as output:
            output.write(path.read_bytes())


def shapes() -> None:
    """Tables as pyarrow writes them, and as Spark does."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq

    def write(path: str, columns: dict, **options: object) -> None:
        pathlib.Path(path).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), path, **options)

    def one(value: object, kind: pa.DataType) -> pa.Array:
        return pa.array([value, None], kind)

    moment = datetime.datetime(2024, 3, 31, 1, 30, 0, 123456, datetime.UTC)
    point = pa.struct([("x", pa.int32()), ("at", pa.date32()), ("tags", pa.list_(pa.string()))])
    types = {
        "id": [1, 2],
        "tiny": one(-128, pa.int8()),
        "unsigned": one(2**64 - 1, pa.uint64()),
        "half": pa.array([1.5, None]).cast(pa.float16()),
        "money": one(decimal.Decimal("-0.05"), pa.decimal128(9, 2)),
        "huge": one(decimal.Decimal(1), pa.decimal256(50, 0)),
        "label": one("é", pa.large_string()).dictionary_encode(),
        "fixed": one(b"\x00\xff", pa.binary(2)),
        "key": one(uuid.UUID(int=255).bytes, pa.uuid()),
        "clock": one(datetime.time(9, 30, 0, 250000), pa.time32("ms")),
        "nanos": one(1_711_848_600_123_456_789, pa.timestamp("ns")),
        "tokyo": one(moment, pa.timestamp("us", "Asia/Tokyo")),
        "ancient": one(-800_000, pa.date32()),
        "nothing": pa.nulls(2),
        "words": one(["a b", None, "NULL", ""], pa.list_(pa.string())),
        "matrix": one([[1], []], pa.list_(pa.list_(pa.int64()))),
        "point": one({"x": 1, "at": moment.date(), "tags": ["t"]}, point),
        "counts": one([("k", 1), ("l", None)], pa.map_(pa.string(), pa.int32())),
        'Odd "Name".x': [True, False],
    }
    write("types.parquet", types)

    for codec in ["none", "snappy", "gzip", "brotli", "zstd", "lz4"]:
        write(f"codecs/{codec}.parquet", {"codec": [codec] * 100}, compression=codec)

    write("grown/1.parquet", {"id": pa.array([1], pa.int32()), "who": [{"name": "a"}], "n": [1]})
    later = {"extra": ["new"], "who": [{"age": 7, "name": "b"}], "id": [2**40], "n": [0.5]}
    write("grown/2.parquet", later)
    write("clash/1.parquet", {"id": [1], "code": [7]})
    write("clash/2.parquet", {"id": [2], "code": ["007"]})

    # The arithmetic of most processors gives NaN a sign.
    floats = {"x": [1.0, 1.0, np.nan, -np.nan, 1.0, -0.0, 0.0, 1.0]}
    write("floats.parquet", floats, row_group_size=2, write_page_index=True)

    far = {"at": pa.array([datetime.datetime(9999, 12, 31, 23, 59)], pa.timestamp("us"))}
    for path in [
        "spark/city=S%C3%A3o%20Paulo%2FSP/code=007/part-00000-a1.c000.snappy.parquet",
        "spark/city=__HIVE_DEFAULT_PARTITION__/code=7/part-00001-a1.c000",
        "spark/_temporary/0/city=x/code=1/part-00002.parquet",
        "spark/city=x/code=1/part-00003.parquet.tmp",
    ]:
        write(path, far, flavor="spark", store_schema=False)
    times = {"times": pa.array([[far["at"][0]]])}
    write("times.parquet", times, flavor="spark", use_compliant_nested_type=False)
    for stray in ["_SUCCESS", "._SUCCESS.crc", "README", "notes.txt", "city=x_$folder$"]:
        pathlib.Path("spark", stray).write_text("" if "_" in stray else "Not Parquet")

    write("checked/page.parquet", {"n": range(1000)}, write_page_checksum=True, compression=None)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
