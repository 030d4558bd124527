-- +goose Up

-- The day of a tally's commit, in UTC. It is null for the tallies from before
-- this migration, because the samples that are carried over below count those.
ALTER TABLE sluice.tally ADD day date;
ALTER TABLE sluice.tally ALTER day SET DEFAULT (now() AT TIME ZONE 'UTC')::date;
-- Set if an operator's job gave the messages their state, and no device did.
ALTER TABLE sluice.tally ADD manual boolean NOT NULL DEFAULT false;

-- What a queue did on one day. The commit that folds a tally adds it here. An
-- idle queue has no row.
CREATE TABLE sluice.daily_total (
    received  bigint NOT NULL,
    processed bigint NOT NULL,
    filtered  bigint NOT NULL,
    errored   bigint NOT NULL,
    requeued  bigint NOT NULL,
    moved     bigint NOT NULL,
    day       date NOT NULL,
    queue_id  integer NOT NULL,
    -- Set if some of the counts come from samples, which may be incomplete.
    estimated boolean NOT NULL DEFAULT false,
    PRIMARY KEY (day, queue_id)
) WITH (fillfactor = 70);

INSERT INTO sluice.daily_total (day, queue_id, received, processed, filtered, errored, requeued, moved, estimated)
SELECT (at AT TIME ZONE 'UTC')::date, queue_id, sum(received), sum(processed), sum(filtered), sum(errored), 0, 0, true
FROM sluice.sample WHERE step = 3600 AND received + processed + filtered + errored > 0 GROUP BY 1, 2;

-- A histogram of latencies. Each entry is a count times 1,024 plus the number
-- of its bucket. An earlier sample has no entries.
ALTER TABLE sluice.sample ADD latencies bigint[] NOT NULL DEFAULT '{}';
