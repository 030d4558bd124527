-- +goose Up

-- The status of the polling source before a queue, as the node that runs it last reported it.
CREATE TABLE sluice.poll (
    queue_id      integer PRIMARY KEY,
    node          bigint,
    last_poll     timestamptz,
    found         bigint NOT NULL DEFAULT 0,
    next_poll     timestamptz,
    waiting       text NOT NULL DEFAULT '',
    -- The last error stays after the source has recovered. failing_since is then null.
    last_error    text NOT NULL DEFAULT '',
    last_error_at timestamptz,
    failing_since timestamptz,
    -- An operator has asked for a poll, and the source has not been told yet.
    requested     boolean NOT NULL DEFAULT false
);
