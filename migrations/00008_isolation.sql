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

-- The rule that 0 stands for: the one that the queue had when it was first dispatched after this migration.
ALTER TABLE sluice.queue ADD first_order_rule integer NOT NULL DEFAULT 0;

-- The messages that wait for a retry, by time and by key. The expression keeps
-- the planner from taking pending_key, which would read a key's whole backlog.
CREATE INDEX pending_retry ON sluice.pending (queue_id, due_at, id) WHERE NOT delayed AND due_at IS NOT NULL;
CREATE INDEX pending_retry_key ON sluice.pending (queue_id, (key || ''), id) WHERE NOT delayed AND due_at IS NOT NULL;

-- What keeps a queue from making progress on one node, as a list in JSON. The node renews the row each second.
CREATE TABLE sluice.stall (
    queue_id integer NOT NULL,
    node     bigint NOT NULL,
    seen_at  timestamptz NOT NULL,
    stalls   text NOT NULL,
    PRIMARY KEY (queue_id, node)
);

-- Unfinished messages whose keys may have been stored with a secret masked. Their queue's
-- owner works the keys out again. A key that ends in a digest may hide the mask.
CREATE TABLE sluice.masked_key (
    queue_id integer NOT NULL,
    id       bigint NOT NULL,
    PRIMARY KEY (queue_id, id)
);
INSERT INTO sluice.masked_key
SELECT queue_id, id FROM (
    SELECT queue_id, id, key FROM sluice.pending
    UNION ALL
    SELECT queue_id, id, m.key FROM sluice.outcome JOIN sluice.message m USING (queue_id, id) WHERE state IN ('errored', 'shelved')) unfinished
WHERE strpos(key, '[redacted]') > 0 OR key ~ '…[0-9a-f]{32}$';

-- A paused key may have only finished messages. The last of them shows which key it is.
INSERT INTO sluice.masked_key
SELECT queue_id, max(m.id) FROM sluice.paused_key JOIN sluice.message m USING (queue_id, key)
WHERE strpos(key, '[redacted]') > 0 AND m.body IS NOT NULL GROUP BY queue_id, key
ON CONFLICT DO NOTHING;

-- The same for the dedup keys that messages have claimed. The queue works them out before it takes another message.
CREATE TABLE sluice.masked_claim (
    queue_id integer NOT NULL,
    id       bigint NOT NULL,
    key      text NOT NULL,
    PRIMARY KEY (queue_id, id)
);
INSERT INTO sluice.masked_claim
SELECT queue_id, message_id, source_id FROM sluice.arrival
WHERE source = '#dedup' AND expires_at > now() AND (strpos(source_id, '[redacted]') > 0 OR source_id ~ '…[0-9a-f]{32}$')
ON CONFLICT DO NOTHING;

-- A message that stopped ahead of its queue gets its key and fields when it reaches the queue. That is the rule 1.
UPDATE sluice.message m SET order_rule = 1 FROM sluice.outcome o
WHERE (o.queue_id, o.id) = (m.queue_id, m.id) AND o.state IN ('errored', 'shelved') AND o.attempts = 0 AND m.key = '';
