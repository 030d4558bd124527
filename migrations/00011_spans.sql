-- +goose Up

-- When the messages of a queue with ids above after_id, up to last_id, were
-- received. Nodes fill it in the background, also for what is stored already.
CREATE TABLE sluice.span (
    after_id bigint NOT NULL,
    last_id  bigint NOT NULL,
    earliest timestamptz NOT NULL,
    latest   timestamptz NOT NULL,
    queue_id integer NOT NULL,
    -- How many were counted in. A purge does not lower it.
    messages integer NOT NULL,
    PRIMARY KEY (queue_id, after_id)
);

CREATE FUNCTION sluice.newest_message_id() RETURNS bigint LANGUAGE sql
    AS 'SELECT last_value - (NOT is_called)::int FROM sluice.message_id';

-- A job leaves alone the messages that were stored after it was made.
ALTER TABLE sluice.job ADD newest_id bigint NOT NULL DEFAULT sluice.newest_message_id();

-- A job that is running keeps the end that it had, which was a time.
UPDATE sluice.job j SET newest_id = coalesce((
    SELECT id FROM sluice.message WHERE queue_id = j.queue_id AND received_at <= j.created_at + interval '1 minute'
    ORDER BY id DESC LIMIT 1), 0)
WHERE finished_at IS NULL;
