-- +goose Up

-- What a destination must know if its delivery is repeated, such as the rows
-- that a DELETE has returned. A row is needed while its message is in pending.
CREATE TABLE sluice.journal (
    -- A message in a synchronous queue has no id yet. It has 0 here, and its row lasts until expires_at.
    message_id      bigint NOT NULL,
    expires_at      timestamptz NOT NULL,
    queue_id        integer NOT NULL,
    idempotency_key text COLLATE "C" PRIMARY KEY,
    version         text NOT NULL,
    value           bytea NOT NULL
);
CREATE INDEX journal_stored ON sluice.journal (queue_id) WHERE message_id <> 0;
CREATE INDEX journal_unstored ON sluice.journal (expires_at) WHERE message_id = 0;
