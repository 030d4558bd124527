-- +goose Up

-- A channel over all of its names. layout is a layout.Channel.
CREATE TABLE sluice.channel (
    id       text PRIMARY KEY,
    -- Rises with each change, so that a change made from an older reading is refused.
    revision bigint NOT NULL DEFAULT 1,
    layout   jsonb NOT NULL
);

-- A queue now goes by two IDs, and channel and name are its current names.
-- halt.channel, the device of a message and its source hold such IDs too.
ALTER TABLE sluice.queue
    ADD channel_id   text,
    ADD device_id    text,
    -- For each renamed device of the channel, by ID: its current name, and then its former ones.
    ADD device_names jsonb NOT NULL DEFAULT '{}',
    -- The order of devices that the queue was last dispatched under.
    ADD device_order jsonb;

UPDATE sluice.queue SET channel_id = channel, device_id = name;

ALTER TABLE sluice.queue
    ALTER channel_id SET NOT NULL,
    ALTER device_id SET NOT NULL,
    ADD UNIQUE (channel_id, device_id),
    DROP CONSTRAINT queue_channel_name_key;

-- One edit may pass a name from one queue to another, so this index cannot be unique.
CREATE INDEX queue_name ON sluice.queue (channel, name);

-- What the node that asked for a reload has previewed and confirmed.
ALTER TABLE sluice.node ADD reload_request jsonb;

-- The current name of the device that has an ID. names is a queue's device_names.
CREATE FUNCTION sluice.device_name(names jsonb, id text) RETURNS text LANGUAGE sql IMMUTABLE
    RETURN coalesce(names -> id ->> 0, id);
