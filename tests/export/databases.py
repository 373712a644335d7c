"""Four real databases behind one interface. The two servers are started by .ci/databases."""

import datetime
import os
import sqlite3

import duckdb
import pandas as pd
import pyarrow as pa
import pytest

DIALECTS = ["duckdb", "sqlite", "postgresql", "mysql"]

# The first Arrow type that matches, then the column type in PostgreSQL and in MySQL.
_SERVER_TYPES = [
    (pa.types.is_boolean, "boolean", "BOOLEAN"),
    (pa.types.is_integer, "bigint", "BIGINT"),
    (pa.types.is_float32, "real", "FLOAT"),
    (pa.types.is_floating, "float8", "DOUBLE"),
    (lambda kind: getattr(kind, "tz", None), "timestamptz", "TIMESTAMP(6) NULL"),
    (pa.types.is_timestamp, "timestamp", "DATETIME(6)"),
    (pa.types.is_date, "date", "DATE"),
    (pa.types.is_time, "time", "TIME(6)"),
    (pa.types.is_duration, "interval", "TIME(6)"),
    (pa.types.is_binary, "bytea", "BLOB"),
    (lambda kind: True, "text", "TEXT CHARACTER SET utf8mb4"),
]


class Database:
    """Its session is in a zone far from UTC, and its strings follow unusual settings."""

    def __init__(self, dialect):
        self.dialect = dialect
        self.connection = getattr(self, f"_open_{dialect}")()
        self._cursor = self.connection if dialect == "duckdb" else self.connection.cursor()

    def _open_duckdb(self):
        connection = duckdb.connect(config={"threads": 1})
        return connection.execute("SET TimeZone = 'Pacific/Auckland'")

    def _open_sqlite(self):
        return sqlite3.connect(":memory:")

    def _open_postgresql(self):
        socket = _socket("POSTGRESQL")
        import psycopg

        options = "-c TimeZone=Pacific/Auckland -c standard_conforming_strings=off"
        return psycopg.connect(
            host=socket, user="test", dbname="postgres", options=options, autocommit=True
        )

    def _open_mysql(self):
        socket = _socket("MYSQL")
        import pymysql

        return pymysql.connect(unix_socket=socket, user="test", database="test", autocommit=True)

    def execute(self, statement):
        return self._cursor.execute(statement)

    def select(self, sql):
        """A tuple for each row of the stored table."""
        self.execute(f"SELECT {sql} FROM t ORDER BY position")
        return list(map(tuple, self._cursor.fetchall()))

    def store(self, X, declared=None):
        """Make X the table `t`, with the types that docs/deploying.md lists, or all `declared`."""
        table = pa.table(X).replace_schema_metadata()
        kinds = [getattr(kind, "value_type", kind) for kind in table.schema.types]
        for at, dtype in enumerate(getattr(X, "dtypes", ())):  # older Arrow drops a level's zone
            if zone := getattr(getattr(dtype, "categories", None), "tz", None):
                kinds[at] = pa.timestamp(kinds[at].unit, zone)
        table = table.cast(pa.schema(zip(table.column_names, kinds, strict=True)))
        mark = "`" if self.dialect == "mysql" else '"'
        names = [mark + name.replace(mark, mark * 2) + mark for name in table.column_names]
        table = table.append_column("position", pa.array(range(len(table))))
        self.execute("DROP TABLE IF EXISTS t")
        if self.dialect == "duckdb" and not declared:
            self.connection.from_arrow(table).create("t")
            return self
        columns = [
            f"{name} {declared or self._type(kind)}"
            for name, kind in zip(names, kinds, strict=True)
        ]
        self.execute(f"CREATE TEMPORARY TABLE t ({', '.join(columns)}, position INTEGER)")
        slot = "?" if self.dialect in ("duckdb", "sqlite") else "%s"
        rows = [tuple(map(self._stored, row.values())) for row in table.to_pylist()]
        self._set_mysql_zone("+00:00")
        self._cursor.executemany(f"INSERT INTO t VALUES ({', '.join([slot] * len(rows[0]))})", rows)
        self._set_mysql_zone("+13:00")
        return self

    def enum(self, labels):
        """The type of a column that holds these labels."""
        declared = f"ENUM({', '.join(map(repr, labels))})"
        if self.dialect != "postgresql":
            return declared
        self.execute("DROP TYPE IF EXISTS pg_temp.labels CASCADE")
        self.execute(f"CREATE TYPE pg_temp.labels AS {declared}")
        return "pg_temp.labels"

    def _set_mysql_zone(self, zone):
        if self.dialect == "mysql":
            self.execute(f"SET time_zone = '{zone}'")

    def _type(self, kind):
        types = next(types for matches, *types in _SERVER_TYPES if matches(kind))
        return dict(zip(DIALECTS[2:], types, strict=True)).get(self.dialect, "")

    def _stored(self, value):
        if self.dialect == "sqlite":
            if isinstance(value, datetime.timedelta):
                return value // datetime.timedelta(microseconds=1)
            return value.isoformat() if hasattr(value, "isoformat") else value
        if isinstance(value, datetime.timedelta) and self.dialect == "mysql":
            seconds, fraction = divmod(abs(value) // datetime.timedelta(microseconds=1), 10**6)
            clock = f"{seconds // 3600}:{seconds // 60 % 60}:{seconds % 60}.{fraction:06}"
            return "-" * (value < datetime.timedelta(0)) + clock
        if getattr(value, "tzinfo", None):
            value = value.astimezone(datetime.UTC)
        if isinstance(value, pd.Timestamp):
            return value.to_pydatetime()
        return None if self.dialect == "mysql" and value != value else value


def _socket(server):
    return os.environ.get(f"CARTCORE_{server}_SOCKET") or pytest.skip("see .ci/databases")
