-- +goose Up

-- An older node would run a fix last, and requeue the message that it replaced.
SELECT sluice.refuse('55006', 'stop the node ' || name || ' first: no older Sluice may run beside this version')
FROM sluice.node WHERE NOT pg_try_advisory_xact_lock(id);

-- A fix is an edited copy that replaces its original. It runs at the position of the first
-- message that it descends from. The column is null for any other message, which runs at its id.
ALTER TABLE sluice.message ADD fix_position bigint;
ALTER TABLE sluice.pending ADD fix_position bigint;
CREATE INDEX message_fix ON sluice.message (queue_id, fix_position) WHERE fix_position IS NOT NULL;
CREATE INDEX pending_fix ON sluice.pending (queue_id, fix_position) WHERE fix_position IS NOT NULL;
CREATE INDEX pending_fix_key ON sluice.pending (queue_id, key, fix_position) WHERE fix_position IS NOT NULL;

-- The fix of a shelved message, which can then never be queued again. It is 0 if nothing was stored for the fix.
ALTER TABLE sluice.outcome ADD replaced_by bigint;

-- Asks that the message's next attempt be put off, so that a fix can replace it.
ALTER TABLE sluice.wish ADD postpone boolean NOT NULL DEFAULT false;

-- The job with a rate that queued the message, and the nanoseconds between two attempts of that job's messages.
ALTER TABLE sluice.pending ADD pace_job bigint, ADD pace_gap bigint;

-- How many messages a job has queued, and how many of them are known to have reached each state since.
ALTER TABLE sluice.job
    ADD queued    bigint NOT NULL DEFAULT 0,
    ADD processed bigint NOT NULL DEFAULT 0,
    ADD filtered  bigint NOT NULL DEFAULT 0,
    ADD errored   bigint NOT NULL DEFAULT 0,
    ADD shelved   bigint NOT NULL DEFAULT 0,
    ADD purged    bigint NOT NULL DEFAULT 0;

-- The messages that one step of a job has queued, as far as the job has not counted their results yet.
CREATE TABLE sluice.job_waiting (
    job_id   bigint NOT NULL REFERENCES sluice.job ON DELETE CASCADE,
    first_id bigint NOT NULL,
    queue_id integer NOT NULL,
    ids      bigint[] NOT NULL,
    -- When their states are to be read next.
    due_at   timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (job_id, first_id)
);
CREATE INDEX job_waiting_due ON sluice.job_waiting (due_at);
