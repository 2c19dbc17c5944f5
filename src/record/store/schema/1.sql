CREATE TABLE experiment (
    id TEXT NOT NULL,
    plan TEXT NOT NULL,
    abperf TEXT NOT NULL,
    facts TEXT,
    ending TEXT
);
CREATE TABLE round (
    number INTEGER PRIMARY KEY,
    point INTEGER NOT NULL,
    purpose TEXT NOT NULL,
    sliced INTEGER NOT NULL,
    seconds REAL NOT NULL,
    neighbours REAL,
    steal REAL,
    cpu_pressure REAL,
    io_pressure REAL,
    memory_pressure REAL,
    disturbed INTEGER NOT NULL
);
CREATE TABLE trial (
    round INTEGER NOT NULL REFERENCES round,
    place INTEGER NOT NULL,
    variant INTEGER NOT NULL,
    host TEXT NOT NULL,
    boot TEXT NOT NULL,
    started REAL NOT NULL,
    invalid TEXT,
    facts TEXT,
    messages TEXT NOT NULL,
    PRIMARY KEY (round, place)
) WITHOUT ROWID;
CREATE TABLE output (
    round INTEGER NOT NULL,
    place INTEGER NOT NULL,
    text TEXT NOT NULL,
    FOREIGN KEY (round, place) REFERENCES trial
);
CREATE TABLE phase (
    id INTEGER PRIMARY KEY,
    round INTEGER NOT NULL,
    place INTEGER NOT NULL,
    phase INTEGER NOT NULL,
    seconds REAL NOT NULL,
    wrote INTEGER NOT NULL,
    counters TEXT NOT NULL,
    profile TEXT,
    UNIQUE (round, place, phase),
    FOREIGN KEY (round, place) REFERENCES trial
);
CREATE TABLE metric (
    phase INTEGER NOT NULL REFERENCES phase,
    position INTEGER NOT NULL,
    name TEXT NOT NULL,
    unit TEXT NOT NULL,
    better TEXT NOT NULL,
    value REAL NOT NULL,
    PRIMARY KEY (phase, position)
) WITHOUT ROWID;
CREATE TABLE histogram (
    phase INTEGER NOT NULL REFERENCES phase,
    position INTEGER NOT NULL,
    operation TEXT NOT NULL,
    nanoseconds INTEGER NOT NULL,
    hdr BLOB NOT NULL,
    PRIMARY KEY (phase, position)
);
CREATE TABLE note (
    point INTEGER NOT NULL,
    text TEXT NOT NULL
);
CREATE TABLE proof (
    point INTEGER NOT NULL,
    variant INTEGER NOT NULL,
    text TEXT NOT NULL
);
CREATE TABLE style (
    point INTEGER PRIMARY KEY,
    style TEXT NOT NULL
);
