-- Format 1. A commit appends to journal, ids and inputs. The other tables catch up from the
-- journal within about a second. Records are JSON. The journal and `piece` are packed with LZ4.
CREATE TABLE journal (id INTEGER PRIMARY KEY, changes BLOB NOT NULL, history BLOB NOT NULL);
CREATE TABLE ids (
    id INTEGER PRIMARY KEY,
    engine_time INTEGER NOT NULL,
    count_so_far INTEGER NOT NULL,
    hashes BLOB NOT NULL
);
CREATE TABLE inputs (
    id INTEGER PRIMARY KEY,
    wall_time INTEGER NOT NULL,
    engine_time INTEGER NOT NULL,
    -- The unpacked size of this piece and all before it, for retention.
    bytes_so_far INTEGER NOT NULL,
    piece BLOB NOT NULL
);

CREATE TABLE state (key TEXT PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE nodes (node TEXT PRIMARY KEY, record TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE attributes (
    node TEXT NOT NULL,
    name TEXT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (node, name)
) WITHOUT ROWID;
-- With NOT NULL, SQLite would copy a page to a temporary file for each row, to be able to undo it alone.
CREATE TABLE history (
    seq INTEGER PRIMARY KEY,
    is_open INTEGER,
    data INTEGER,
    -- When it last changed, in milliseconds.
    time INTEGER,
    record TEXT
);
CREATE INDEX open_history ON history (seq) WHERE is_open;
CREATE INDEX waiting_data ON history (data) WHERE data IS NOT NULL;
CREATE TABLE handlings (key INTEGER PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE event_data (key INTEGER PRIMARY KEY, data TEXT NOT NULL);
CREATE TABLE facts (key TEXT PRIMARY KEY, record TEXT NOT NULL) WITHOUT ROWID;

CREATE TABLE templates (version INTEGER PRIMARY KEY, record TEXT NOT NULL);
-- The state after the piece of inputs `last_input` and the row `last_ids`, from which a replay can begin.
CREATE TABLE checkpoints (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    last_input INTEGER NOT NULL,
    last_ids INTEGER NOT NULL,
    wall_time INTEGER NOT NULL,
    engine_time INTEGER NOT NULL,
    bytes_so_far INTEGER NOT NULL,
    header TEXT NOT NULL,
    wakefulness TEXT NOT NULL
);
-- Copies of rows of the table that `part` names.
CREATE TABLE checkpoint_rows (checkpoint INTEGER NOT NULL, part TEXT NOT NULL, key, record TEXT NOT NULL);
CREATE INDEX rows_of_checkpoints ON checkpoint_rows (checkpoint);
