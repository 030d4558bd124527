-- +goose Up

-- A node that knows no pieces would deliver a body's first as the whole.
SELECT sluice.refuse('55006', 'stop the node ' || name || ' first: no older Sluice may run beside this version')
FROM sluice.node WHERE NOT pg_try_advisory_xact_lock(id);

-- The rest of a body whose row in message holds less than its size.
CREATE TABLE sluice.piece (
    id       bigint NOT NULL,
    queue_id integer NOT NULL,
    -- How many bytes of the body come before these.
    start    integer NOT NULL,
    bytes    bytea NOT NULL,
    PRIMARY KEY (queue_id, id, start)
);

-- +goose StatementBegin
DO $$
BEGIN
    ALTER TABLE sluice.piece ALTER bytes SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
    ALTER TABLE sluice.piece ALTER bytes SET STORAGE EXTERNAL;
END $$;
-- +goose StatementEnd
