-- +goose Up

-- The messages that wait at each device after an outage or a doubtful failure.
CREATE INDEX pending_failing ON sluice.pending (queue_id, device, id)
    WHERE doubt::jsonb ? 'since' AND (cancels > 0 OR doubt::jsonb ? 'doubtful');

-- fail asks that the message be errored, and asked_by names the operator in its reason.
ALTER TABLE sluice.wish ADD fail boolean NOT NULL DEFAULT false, ADD asked_by text NOT NULL DEFAULT '';
