-- +goose Up

-- An older node would show restricted messages, and ignore the rules of order.
SELECT sluice.refuse('55006', 'stop the node ' || name || ' first: no older Sluice may run beside this version')
FROM sluice.node WHERE NOT pg_try_advisory_xact_lock(id);

ALTER TABLE sluice.message
    -- Identifies the order_by and the concurrency that the message was stored under. 0 is "before this migration".
    ADD order_rule       integer NOT NULL DEFAULT 0,
    -- How many times cycles of branches have multiplied the message on its way here. 0 is none.
    ADD copies           integer NOT NULL DEFAULT 0,
    -- Only administrators may read the message as it was received, or as it left or will resume.
    ADD restricted       boolean NOT NULL DEFAULT false,
    ADD final_restricted boolean NOT NULL DEFAULT false;

ALTER TABLE sluice.pending ADD order_rule integer NOT NULL DEFAULT 0;
