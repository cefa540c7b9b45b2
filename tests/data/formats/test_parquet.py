import json

import duckdb
from event_files import refused, same

from uqgof.data.files import read_events


def test_an_index_in_parquet_is_read_only_by_name(tmp_path):
    note = json.dumps({"index_columns": ["run", "entry"]})
    rows = 'SELECT 4 AS "Unnamed: 0", 1.5 AS x, 7 AS run, 9 AS entry'
    duckdb.sql(f"COPY ({rows}) TO '{tmp_path}/a.parquet' (KV_METADATA {{pandas: '{note}'}})")
    same(read_events(tmp_path / "a.parquet"), [[1.5]], ["x"])
    same(read_events(tmp_path / "a.parquet", ["run", "x"]), [[7, 1.5]], ["run", "x"])


def test_parquet_types(tmp_path):
    path = tmp_path / "a.parquet"
    duckdb.sql(
        "SELECT {'u': [1], 'v': 2} AS nested, 1.5::DECIMAL(4, 1) AS x, true AS flag, '7' AS tag, NULL::INT AS gap"
    ).write_parquet(str(path))
    same(read_events(path, ["flag", "x"]), [[1, 1.5]], ["flag", "x"])
    refused(path, "used: 'nested';")
    refused(path, "column 'gap'", columns="gap")
    duckdb.sql("SELECT 1 AS x, 9 AS __index_level_0__").write_parquet(str(path))
    same(read_events(path), [[1]], ["x"])
