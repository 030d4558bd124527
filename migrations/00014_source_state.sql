-- +goose Up

-- What the source before a queue keeps across restarts, such as a timer's last tick.
CREATE TABLE sluice.source_state (
    queue_id integer PRIMARY KEY,
    value    bytea NOT NULL
);
