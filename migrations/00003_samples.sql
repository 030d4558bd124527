-- +goose Up

-- What a queue did in the step of so many seconds that begins at "at". Each
-- node adds its share to a row of every step length. An idle, empty queue has
-- no row. The queue 0 has one whenever a node ran, which tells idle from down.
CREATE TABLE sluice.sample (
    at          timestamptz NOT NULL,
    -- How far into the step the row reaches.
    through     timestamptz NOT NULL,
    received    bigint NOT NULL,
    processed   bigint NOT NULL,
    filtered    bigint NOT NULL,
    errored     bigint NOT NULL,
    -- In seconds, over the messages that were settled.
    latency_sum float8 NOT NULL,
    latency_max float8 NOT NULL,
    hits        bigint NOT NULL,
    misses      bigint NOT NULL,
    -- The most that were seen waiting.
    queued      bigint NOT NULL,
    delayed     bigint NOT NULL,
    step        integer NOT NULL,
    queue_id    integer NOT NULL,
    PRIMARY KEY (step, at, queue_id)
) WITH (fillfactor = 70);

-- The messages that one queue handed to another, in the shortest step.
CREATE TABLE sluice.handed (
    at       timestamptz NOT NULL,
    messages bigint NOT NULL,
    from_id  integer NOT NULL,
    to_id    integer NOT NULL
);
CREATE INDEX handed_at ON sluice.handed (at);

-- Each node's last report, so that one sent twice counts once.
CREATE TABLE sluice.reporter (
    node   bigint PRIMARY KEY,
    serial bigint NOT NULL,
    at     timestamptz NOT NULL
);

-- Each queue's last complete run of maintenance.
CREATE TABLE sluice.maintenance (
    finished_at timestamptz NOT NULL,
    purged      bigint NOT NULL,
    queue_id    integer PRIMARY KEY
);
