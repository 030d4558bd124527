-- +goose Up

ALTER TABLE sluice.node
    ADD started_at timestamptz NOT NULL DEFAULT now(),
    -- The version of the program.
    ADD build      text NOT NULL DEFAULT '',
    -- The version of each channel that the node has loaded, by name.
    ADD channels   jsonb NOT NULL DEFAULT '{}',
    -- The queues that it is ready to dispatch: none while it stops.
    ADD queues     integer[] NOT NULL DEFAULT '{}',
    -- Another node has asked it to read its channel files again.
    ADD reload     boolean NOT NULL DEFAULT false;
