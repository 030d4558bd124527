-- +goose Up

-- The event log. A node makes each id, so a set that is sent twice is stored once.
CREATE TABLE sluice.event (
    at         timestamptz NOT NULL,
    id         bigint NOT NULL,
    -- As in Go's log/slog: 0 is info, 4 a warning and 8 an error.
    level      integer NOT NULL,
    node       text NOT NULL,
    kind       text NOT NULL,
    -- Empty for the system.
    channel    text NOT NULL,
    device     text NOT NULL,
    text       text NOT NULL,
    -- An object of strings.
    attributes jsonb NOT NULL,
    PRIMARY KEY (at, id)
);
CREATE INDEX event_channel ON sluice.event (channel, at, id);
CREATE INDEX event_kind ON sluice.event (kind, at, id);
