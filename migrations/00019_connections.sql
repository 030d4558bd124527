-- +goose Up

-- The senders that are connected to the node's sources, by the id of their channel.
ALTER TABLE sluice.node ADD COLUMN connections jsonb NOT NULL DEFAULT '{}';
