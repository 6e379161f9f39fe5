CREATE TABLE runs (
    seq     INTEGER PRIMARY KEY,
    id      TEXT NOT NULL UNIQUE,
    started TEXT NOT NULL,
    label   TEXT NOT NULL,
    status  TEXT NOT NULL,
    verdict TEXT NOT NULL,
    points  INTEGER NOT NULL,
    tests   TEXT NOT NULL,
    devices TEXT NOT NULL,
    hosts   TEXT NOT NULL
);
CREATE INDEX runs_by_time ON runs (started);
CREATE INDEX runs_by_label ON runs (label, started);

CREATE TABLE names (
    run     INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    kind    TEXT NOT NULL,
    name    TEXT NOT NULL COLLATE NOCASE,
    started TEXT NOT NULL,
    PRIMARY KEY (run, kind, name)
) WITHOUT ROWID;
CREATE INDEX names_by_time ON names (kind, name, started, run);

CREATE TABLE documents (
    run      INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    document TEXT NOT NULL
);

CREATE TABLE points (
    run      INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    position INTEGER NOT NULL,
    document TEXT NOT NULL,
    PRIMARY KEY (run, position)
);

CREATE TABLE pieces (
    run      INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    list     TEXT NOT NULL,
    position INTEGER NOT NULL,
    document TEXT NOT NULL,
    PRIMARY KEY (run, list, position)
);

CREATE VIEW measurements AS
SELECT id, started, label,
       json_extract(document, '$.test') AS test,
       json_extract(document, '$.repeat') AS repeat,
       json_extract(document, '$.size_bytes') AS size_bytes,
       json_extract(document, '$.bandwidth_gbps') AS bandwidth_gbps,
       json_extract(document, '$.messages_per_second') AS messages_per_second,
       json_extract(document, '$.latency_ns.kind') AS latency_kind,
       json_extract(document, '$.latency_ns.mean') AS mean_ns,
       json_extract(document, '$.latency_ns.p50') AS p50_ns,
       json_extract(document, '$.latency_ns.p99') AS p99_ns
FROM runs JOIN points ON run = seq;
