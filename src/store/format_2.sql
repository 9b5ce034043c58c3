-- Format 2. Its records add executions, and fields that default to what format 1 meant.
CREATE TABLE audit (id INTEGER PRIMARY KEY, time INTEGER NOT NULL, is_refused INTEGER NOT NULL, record TEXT NOT NULL);
CREATE INDEX refusals ON audit (id) WHERE is_refused;
-- The records of the history that NATS has not confirmed, as they were when they were made.
CREATE TABLE outbox (number INTEGER PRIMARY KEY, record BLOB NOT NULL);
-- Those of the row of ids with the same id whose envelope has fired. No count limits them.
CREATE TABLE fired_ids (id INTEGER PRIMARY KEY, engine_time INTEGER NOT NULL, hashes BLOB NOT NULL);
CREATE INDEX history_by_time ON history (time);
-- A run's record begins with its kind, its id and its status, so each stands at a fixed place.
CREATE INDEX open_runs ON history (seq) WHERE is_open AND substr(record, 10, 3) = 'run';
CREATE INDEX unsuccessful_runs ON history (seq) WHERE substr(record, 10, 3) = 'run' AND substr(record, 59, 1) <> 's';
CREATE INDEX kept_slots ON facts (key) WHERE record GLOB '{"guarded":*"is_down":true*';
