-- +goose Up

-- When the message's last delay ended. Its wait in the queue counts from then.
ALTER TABLE sluice.pending ADD woke_at timestamptz;
