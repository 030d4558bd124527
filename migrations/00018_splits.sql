-- +goose Up

-- A file or a message that was divided into parts, if its progress is followed.
CREATE TABLE sluice.split (
    id              uuid PRIMARY KEY,
    -- The queue of the parts.
    queue_id        integer NOT NULL,
    -- The message that was divided. It is 0 if only its parts were stored.
    message_id      bigint NOT NULL,
    trace_id        uuid NOT NULL,
    file_name       text NOT NULL,
    hops            integer NOT NULL,
    restricted      boolean NOT NULL,
    parts           bigint NOT NULL,
    -- How many of the parts have been stored, and how many of those have been purged since.
    stored          bigint NOT NULL,
    purged          bigint NOT NULL DEFAULT 0,
    purged_filtered bigint NOT NULL DEFAULT 0,
    purged_errored  bigint NOT NULL DEFAULT 0,
    created_at      timestamptz NOT NULL DEFAULT now(),
    stored_at       timestamptz NOT NULL DEFAULT now(),
    -- Set in the commit that stores the summary.
    completed_at    timestamptz
);
CREATE INDEX split_open ON sluice.split (queue_id, created_at, id) WHERE completed_at IS NULL;
CREATE INDEX split_message ON sluice.split (message_id) WHERE message_id <> 0;
CREATE INDEX split_trace ON sluice.split (trace_id);
CREATE INDEX split_file ON sluice.split (queue_id, created_at) WHERE file_name <> '';
CREATE INDEX split_purged ON sluice.split (stored_at) WHERE purged = stored;

-- The parts that one commit has stored. No other message of the queue has an id in the range.
CREATE TABLE sluice.part_range (
    first_id bigint NOT NULL,
    last_id  bigint NOT NULL,
    split_id uuid NOT NULL,
    queue_id integer NOT NULL,
    PRIMARY KEY (queue_id, first_id)
);
CREATE INDEX part_range_split ON sluice.part_range (split_id, first_id);
